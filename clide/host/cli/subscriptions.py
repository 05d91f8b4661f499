"""Logs in with a subscription or an existing login instead of an API key."""

import re
import shutil
import subprocess

from clide.host.cli import env_file, live_settings, passthrough, process
from clide.host.cli.compose import Compose
from clide.runtime import paths
from clide.settings import envfile
from clide.util import console, locks
from clide.util.errors import CanceledError, ClideError, escape_text

_EXTRA_CA_PATH = paths.EXTRA_CA.as_posix()


def create_claude_token() -> None:
    console.print_message(
        "Running `claude setup-token` in a temporary container. Use --key for an API key."
    )
    command = build_setup_token_command(Compose(passthrough.ensure_box_running().project))
    if subprocess.run(command, check=False).returncode:
        raise ClideError("`claude setup-token` failed; see the output above. Retry, or add --key.")


def build_setup_token_command(compose: Compose) -> list[str]:
    """The container shares no volume or process with the box, and the engine does not log the
    token.
    """
    web = compose.model["services"]["web"]
    options = [
        *("--rm", "--interactive", "--tty", "--log-driver=none", "--no-healthcheck"),
        *("--read-only", "--cap-drop=ALL", "--security-opt=no-new-privileges", "--user=65534"),
        *("--tmpfs=/tmp:exec", "--env=HOME=/tmp", "--entrypoint=/opt/agents/bin/claude"),
        "--env=CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1",
        f"--network={compose.model['networks']['box']['name']}",
        *(f"--dns={server}" for server in web.get("dns", ())),
    ]
    if ca_path := live_settings.parse_settings(
        env_file.read_content(compose.project.env_file)
    ).clide_extra_ca:
        options += [f"--volume={compose.project.directory / ca_path}:{_EXTRA_CA_PATH}:ro"]
        options += [f"--env=NODE_EXTRA_CA_CERTS={_EXTRA_CA_PATH}"]
    return ["docker", "run", *options, web["image"], "setup-token"]


def log_in_to_chatgpt() -> int:
    console.print_message(
        "A ChatGPT plan logs in inside the box."
        " The agent can then read that token, and the box no longer denies other people's OpenAI"
        " accounts. An API key (--key) avoids both."
    )
    if not console.prompt_for_confirmation("Add codex to CLIDE_OWN_LOGIN and log in?"):
        raise CanceledError("Nothing has changed. For an API key, run `clide login codex --key`.")
    running_box = passthrough.ensure_box_running()
    with locks.acquire_lock(running_box.project.directory):
        live_settings.update_settings(
            running_box.project,
            live_settings.find_reloadable_box(running_box.project),
            _add_codex_login,
        )
    return passthrough.run_as_agent(running_box, ["codex", "login", "--device-auth"])


def _add_codex_login(content: bytes) -> bytes:
    if "openai" in live_settings.parse_settings(content).clide_own_login:
        return content
    tool_names = (
        envfile.parse_env_file(content).get("CLIDE_OWN_LOGIN", "").replace(",", " ").split()
    )
    return env_file.set_values(content, {"CLIDE_OWN_LOGIN": ",".join([*tool_names, "codex"])})


def offer_gh_token() -> str | None:
    if not shutil.which("gh"):
        return None
    host = "--hostname=github.com"
    token = process.capture_output(["gh", "auth", "token", host])
    if token.returncode:
        return None
    status = process.capture_output(["gh", "auth", "status", host])
    # The active account is listed first.
    scopes = re.search(r"Token scopes: (.+)", status.stdout + status.stderr)
    scope_text = escape_text(scopes[1]) if scopes else "unknown"
    console.print_message(
        f"gh is logged in on this machine. Its token's scopes: {scope_text}."
        " The agent could use them on all of your repositories; a fine-grained token is narrower."
    )
    return token.stdout.strip() if console.prompt_for_confirmation("Use gh's token?") else None
