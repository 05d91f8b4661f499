"""The URL and login of a running box's web terminal."""

import getpass
import os
import shlex
from pathlib import Path

from clide.host.cli import env_file, output
from clide.host.cli.compose import Compose, get_shell_variables
from clide.settings import fields
from clide.settings.fields import PublishedAddress
from clide.settings.model import Settings


def format_login_instructions(
    settings: Settings,
    published: PublishedAddress,
    project: Path,
    ssh_connection: str,
    ssh_user: str,
) -> str:
    rows = {"Open": build_url(settings, published)}
    if settings.ttyd_no_auth:
        rows["Login"] = "none, because TTYD_NO_AUTH is set"
    else:
        rows["User"] = settings.ttyd_user
        rows["Password"] = settings.ttyd_pass.get_secret_value()
    rows["Project"] = str(project)
    if command := build_tunnel_command(published, ssh_connection, ssh_user):
        rows["Tunnel"] = f"{command}   # first, on your own machine"
    return "\n".join(f"  {label + ':':<10}{text}" for label, text in rows.items())


def build_url(settings: Settings, published: PublishedAddress) -> str:
    scheme, default_port = ("https", 443) if settings.caddy_hostname else ("http", 80)
    port = "" if published.port == default_port else f":{published.port}"
    host = settings.caddy_hostname or _format_host(published)
    return f"{scheme}://{host}{port}{settings.ttyd_base_path}/"


def build_tunnel_command(published: PublishedAddress, ssh_connection: str, user: str) -> str | None:
    """`ssh_connection` is sshd's "client port server port". Only a loopback port needs a tunnel."""
    connection_fields = ssh_connection.split()
    if len(connection_fields) != 4 or not (published.address and published.address.is_loopback):
        return None
    _, _, server, ssh_port = connection_fields
    port_option = [] if ssh_port == "22" else ["-p", ssh_port]
    forward = f"{published.port}:{_format_host(published)}:{published.port}"
    return shlex.join(["ssh", "-N", "-L", forward, *port_option, f"{user}@{server}"])


def _format_host(published: PublishedAddress) -> str:
    if published.address is None or published.address.is_unspecified:
        return "127.0.0.1"
    return f"[{published.address}]" if published.address.version == 6 else str(published.address)


CADDY_PORT = 7681
_INGRESS_SETTING_NAMES = (
    "TTYD_USER",
    "TTYD_PASS",
    "TTYD_NO_AUTH",
    "TTYD_BASE_PATH",
    "CADDY_HOSTNAME",
)


def get_url(compose: Compose) -> str:
    return build_url(_read_ingress_settings(compose), _get_published_port(compose))


def print_address(compose: Compose, as_json: bool) -> None:
    """The JSON form omits the password, because it often ends up in a log."""
    settings, published = _read_ingress_settings(compose), _get_published_port(compose)
    if as_json:
        output.print_json(
            {
                "url": build_url(settings, published),
                "user": settings.ttyd_user or None,
                "workspace": str(compose.get_workspace()),
                "settings": str(compose.project.env_file),
            }
        )
        return
    ssh_arguments = (
        os.environ.get("SSH_CONNECTION", ""),
        os.environ.get("SUDO_USER") or getpass.getuser(),
    )
    print(
        format_login_instructions(settings, published, compose.get_workspace(), *ssh_arguments),
        flush=True,
    )


def _get_published_port(compose: Compose) -> fields.PublishedAddress:
    return fields.parse_published_address(
        compose.check_output("port", "caddy", str(CADDY_PORT)).split()[0]
    )


def _read_ingress_settings(compose: Compose) -> Settings:
    """Parse only the ingress settings, so that an error elsewhere in .env does not hide the URL."""
    lines = env_file.parse_assignments(env_file.read_content(compose.project.env_file))
    values = {line.name: line.value for line in lines if line.name in _INGRESS_SETTING_NAMES}
    if hostname := get_shell_variables(compose.project).get("CADDY_HOSTNAME"):
        values["CADDY_HOSTNAME"] = hostname
    return Settings.from_values(values)
