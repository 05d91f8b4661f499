"""The relay that a project's box serves."""

from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from clide.host.cli import box, env_file, projects
from clide.host.cli.projects import Project
from clide.lib.relay import tokens
from clide.lib.relay.rights import Rights
from clide.runtime import accounts
from clide.util.errors import InvalidSettingsError, ServiceUnavailableError, escape_text

SETTING_NAME = "CLIDE_RELAY_SERVE"


@dataclass(frozen=True)
class BoxRelay:
    project: Project

    @classmethod
    def find_enabled_relay(cls) -> "BoxRelay | None":
        """Return the selected box's relay if .env enables it, even if the box is stopped."""
        from clide.settings import fields

        project = projects.get_explicit_project() or projects.find_enclosing_project(
            projects.get_current_directory()
        )
        if not project:
            return None
        values = {
            line.name: line.value
            for line in env_file.parse_assignments(env_file.read_content(project.env_file))
        }
        try:
            return (
                cls(project) if fields.parse_boolean(values.get(SETTING_NAME) or "false") else None
            )
        except ValueError as error:
            raise InvalidSettingsError(f"{SETTING_NAME} {error}") from None

    @property
    def title(self) -> str:
        return f"the relay of the box in {escape_text(str(self.project.directory))}"

    def add_token(self, name: str, rights: Rights, seconds: int) -> dict[str, Any]:
        tokens.reject_secret_as_name(name)  # The agent could read the argument in the box.
        # Resolved first, so that a failure cannot create a token without printing it.
        running_box, address = self._require_running_box(), self.get_url()
        permission_lists = map(",".join, (rights.read, rights.write, rights.clear))
        return {
            **running_box.run_control_command(
                "relay-token", "add", name, str(seconds), *permission_lists
            ),
            "url": address,
        }

    def revoke_token(self, name: str) -> dict[str, Any]:
        tokens.reject_secret_as_name(name)
        return dict(self._require_running_box().run_control_command("relay-token", "revoke", name))

    def list_tokens(self) -> dict[str, Any]:
        return dict(self._require_running_box().run_control_command("relay-token", "list"))

    def read_audit_log(self, last: int) -> dict[str, Any]:
        return dict(
            self._require_running_box().run_helper(
                "read-relay-audit", str(last), user=accounts.RELAY_USER
            )
        )

    def get_url(self) -> str:
        from clide.host.cli import address
        from clide.host.cli.compose import Compose

        return address.get_url(Compose(self.project)).removesuffix("/")

    def _require_running_box(self) -> box.Box:
        if not (running_box := box.find_box(self.project)):
            raise ServiceUnavailableError("The box is not running. Start it with `clide up`.")
        running_box.wait_for_boot()
        return running_box


def format_join_instructions(url: str) -> list[str]:
    parts = urlsplit(url)
    host = parts.hostname or ""
    is_local_or_address = host == "localhost" or ":" in host or host.replace(".", "").isdigit()
    if parts.scheme != "https" or is_local_or_address:
        return [
            f"An MCP client sends it as a Bearer token to {url}/mcp.",
            "Another box can join only over HTTPS with a hostname. Set CADDY_HOSTNAME.",
        ]
    return [
        "To join, put these lines in the other box's .env:",
        f"  CLIDE_RELAY={url}",
        "  RELAY_TOKEN=<the token above>",
        "With CADDY_TLS=internal, add Caddy's CA as CLIDE_RELAY_CA; see docs/relay.md.",
    ]
