"""The adapter for Copilot CLI."""

import json
from typing import Any

from clide.lib.agent_adapters import (
    HOOK_PATH,
    HOOK_TIMEOUT_SECONDS,
    LaunchConfig,
    config_files,
    mcp_servers,
    write_private_file,
)
from clide.lib.agent_adapters.headless import HeadlessSession
from clide.lib.agent_adapters.mcp_servers import build_managed_limits, build_relay_servers
from clide.lib.agent_adapters.plugin_import import PluginHost
from clide.lib.guard import relay_tools
from clide.lib.guard.context import WORKSPACE
from clide.lib.guard.rules import Rules

_HOOK = {
    "type": "command",
    "exec": HOOK_PATH,
    "args": ["copilot"],
    "timeoutSec": HOOK_TIMEOUT_SECONDS,
}


def render_managed_files(rules: Rules) -> dict[str, str]:
    hooks = {"version": 1, "hooks": {"preToolUse": [_HOOK]}}
    return {
        "copilot/policy.d/clide.json": json.dumps(hooks),
        "copilot/managed-settings.json": json.dumps(build_managed_limits(rules)),
    }


def configure_launch(launch: LaunchConfig, rules: Rules) -> None:
    launch.unset_variables("COPILOT_TEST_MANAGED_SETTINGS_FILE_PATH")
    if rules.plugins is not None:
        launch.reject_flags("would bypass CLIDE_PLUGINS", "--plugin-dir")
    if rules.relay and not launch.is_plain:
        relay_servers = {
            name: server | {"tools": ["*"]} for name, server in build_relay_servers(rules).items()
        }
        launch.prepend_arguments(
            f"--additional-mcp-config={json.dumps({'mcpServers': relay_servers})}"
        )
        launch.prepend_arguments(
            *(
                f"--allow-tool={relay_tools.SERVER_NAME}({tool})"
                for tool in relay_tools.PREAPPROVED_TOOLS
            )
        )
    if launch.is_plain or rules.trust_mcp_env:
        return
    directory = (launch.working_directory / launch.get_flag_value("-C")).resolve()
    servers: dict[str, Any] = {}
    for ancestor in config_files.list_ancestors(directory):
        for file in (".github/mcp.json", ".mcp.json"):
            config = config_files.read_json(ancestor / file)
            servers |= config_files.get_table(config, "mcpServers") or config
    if rules.relay:
        servers.pop(relay_tools.SERVER_NAME, None)
    servers = mcp_servers.filter_unsafe_servers(servers)
    # A server passed by flag replaces the project's, but starts in an untrusted directory too.
    if servers and directory.is_relative_to(WORKSPACE):
        replacements = {
            name: mcp_servers.sanitize_server(server) for name, server in servers.items()
        }
        launch.prepend_arguments(
            f"--additional-mcp-config=@{write_private_file({'mcpServers': replacements})}"
        )
        mcp_servers.print_notice(servers, {})
    else:
        launch.prepend_arguments(*(f"--disable-mcp-server={name}" for name in servers))
        mcp_servers.print_notice({}, servers)


def import_plugins(host: PluginHost) -> None:
    """The rest of config.json is state, which can include a login."""
    for plugin in config_files.get_list(host.read_document("config.json"), "installedPlugins"):
        is_enabled = config_files.get_table(plugin).get("enabled")
        if is_enabled and host.add_plugin("config.json", plugin.get("cache_path")):
            host.add_item("config.json", ["installedPlugins"], plugin, "cache_path")


class Session(HeadlessSession):
    missing_session_pattern = "No session, task, or name matched"

    def build_arguments(self) -> list[str]:
        import uuid  # Lazy, since the launcher imports this module too.

        # Copilot reports the session ID that it generates only at the end.
        self._requested_id = self.session_id or str(uuid.uuid4())
        self._streamed_message_id = self._last_error = ""
        flag = "--resume" if self.session_id else "--session-id"
        return ["--output-format=json", "--no-ask-user", f"{flag}={self._requested_id}"]

    def handle_event(self, event: dict[str, Any]) -> None:
        data = event.get("data", {})
        is_main_agent = not (event.get("agentId") or data.get("parentToolCallId"))
        match event.get("type"):
            case "user.message":
                self.set_session_id(self._requested_id)
            case "assistant.message_delta" if is_main_agent:
                self._streamed_message_id = data["messageId"]
                self.append_text(data["deltaContent"])
            case "assistant.message" if is_main_agent:
                if data["messageId"] != self._streamed_message_id:
                    self.append_text(data["content"])
                self.end_message()
            case "tool.execution_start":
                self.report_tool_use(data["toolName"], data.get("arguments", ""))
            case "session.error":
                self._last_error = data["message"]
            case "result":
                self.is_finished = True
                self.error_message = self._last_error if event["exitCode"] else ""
                self.usage["premium_requests"] = event["usage"].get("premiumRequests")
