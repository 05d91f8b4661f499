"""The settings that `clide up` generates for a new user: a login and a git identity."""

import secrets
import shutil

from clide.host.cli import env_file, process
from clide.host.cli.startup import source_tree
from clide.settings import envfile
from clide.settings.model import Settings
from clide.util import console
from clide.util.errors import ClideError

EXAMPLE_PATH = source_tree.ROOT / ".env.example"


def build_initial_content() -> bytes:
    return env_file.set_values(EXAMPLE_PATH.read_bytes(), get_git_identity_settings())


def ensure_login(content: bytes) -> bytes:
    settings = Settings.from_values(envfile.parse_env_file(content))
    if settings.ttyd_no_auth:
        return content
    login = {
        "TTYD_USER": settings.ttyd_user or "clide",
        "TTYD_PASS": settings.ttyd_pass.get_secret_value() or secrets.token_hex(16),
    }
    return env_file.set_values(content, login)


def restrict_port_to_loopback(content: bytes) -> bytes:
    """Compose would publish a bare number on every interface."""
    values = envfile.parse_env_file(content)
    port = values.get("TTYD_PORT", "")
    if port.isdigit() and not values.get("CADDY_HOSTNAME"):
        return env_file.set_values(content, {"TTYD_PORT": f"127.0.0.1:{port}"})
    return content


def read_global_identity() -> dict[str, str]:
    """Return the host's user.name and user.email, by key."""
    keys = ("user.name", "user.email") if shutil.which("git") else ()
    command = ["git", "-C", "/", "config", "--get"]
    return {key: process.capture_output([*command, key]).stdout.strip() for key in keys}


def get_git_identity_settings() -> dict[str, str]:
    identity: dict[str, str] = {}
    for key, value in read_global_identity().items():
        field = key.removeprefix("user.").upper()
        try:
            env_file.quote_value(key, value)
        except ClideError:
            console.print_message(
                f"Cannot store git's {key} in .env. Set GIT_AUTHOR_{field} there manually."
            )
            continue
        identity |= {f"GIT_AUTHOR_{field}": value, f"GIT_COMMITTER_{field}": value}
    return identity
