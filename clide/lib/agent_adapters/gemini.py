"""The adapter for Gemini CLI."""

import json
import os
import re
from pathlib import Path
from typing import Any

from clide.lib.agent_adapters import (
    HOOK_PATH,
    HOOK_TIMEOUT_SECONDS,
    SHELL_VARIABLES,
    LaunchConfig,
    config_files,
    mcp_servers,
)
from clide.lib.agent_adapters.headless import HeadlessSession
from clide.lib.agent_adapters.mcp_servers import build_relay_servers
from clide.lib.agent_adapters.plugin_import import PluginHost
from clide.lib.guard.rules import Rules
from clide.util.errors import InvalidSettingsError, quote_text

_SETTINGS_FILE = "/etc/gemini-cli/settings.json"
_HOOK = {
    "type": "command",
    # Any settings file can disable a hook by name, so the name is new at each launch.
    "name": "clide-guard-${CLIDE_RUN}",
    "command": f"{HOOK_PATH} gemini",
    "timeout": HOOK_TIMEOUT_SECONDS * 1000,
    "env": dict.fromkeys(SHELL_VARIABLES, ""),
}
# Gemini treats an empty list as no limit.
_NO_SERVER = "(none)"
_NO_EXTENSION = "^(?!)"
_DROPPED_BY_GEMINI = {
    "BASH_ENV", "ENV", "NODE_OPTIONS", "NODE_PATH", "PYTHONPATH", "PYTHONSTARTUP", "LD_AUDIT",
    "LD_DEBUG", "LD_LIBRARY_PATH", "LD_PRELOAD", "LD_PROFILE",
}  # fmt: skip


def render_managed_files(rules: Rules) -> dict[str, str]:
    settings: dict[str, Any] = {
        "hooksConfig": {"enabled": True},
        "hooks": {"BeforeTool": [{"hooks": [_HOOK]}]},
    }
    if rules.mcp_servers is not None:
        settings["mcp"] = {"allowed": list(rules.mcp_servers) or [_NO_SERVER]}
    if rules.plugins is not None:
        patterns = list(map(_build_source_pattern, rules.plugins))
        settings["security"] = {"allowedExtensions": patterns or [_NO_EXTENSION]}
    if rules.relay:
        settings["mcpServers"] = build_relay_servers(rules)
    return {"gemini.json": json.dumps(settings)}


def configure_launch(launch: LaunchConfig, rules: Rules) -> None:
    # Set rather than unset, so that no .env file can define it.
    launch.environment["GEMINI_CLI_SYSTEM_SETTINGS_PATH"] = _SETTINGS_FILE
    launch.environment["CLIDE_RUN"] = os.urandom(4).hex()
    if launch.is_plain:
        return
    home = Path(launch.environment.get("GEMINI_CLI_HOME") or launch.home)
    user_settings, project_settings = (
        config_files.read_json(directory / ".gemini/settings.json")
        for directory in (home, launch.working_directory)
    )
    defaults_path = launch.environment.get("GEMINI_CLI_SYSTEM_DEFAULTS_PATH", "")
    for settings in (
        user_settings,
        project_settings,
        config_files.read_json(launch.working_directory / defaults_path),
    ):
        _require_hook_enabled(settings)
    if rules.mcp_servers is not None:
        _restrict_servers(launch, list(rules.mcp_servers), [user_settings, project_settings])
    if not rules.trust_mcp_env and launch.working_directory != home:
        _require_safe_servers(
            mcp_servers.filter_unsafe_servers(
                config_files.get_table(project_settings, "mcpServers")
            ),
            rules,
        )


def _require_hook_enabled(settings: dict[str, Any]) -> None:
    """Only a variable can name the hook, whose name is new at each launch."""
    for key in ("hooksConfig", "hooks"):
        for name in map(str, config_files.get_list(settings.get(key), "disabled")):
            if "$" in name:
                raise InvalidSettingsError(
                    f"{quote_text(name)} in {key}.disabled could switch the guard off."
                    " Take it out of Gemini's settings.json."
                )


def _restrict_servers(
    launch: LaunchConfig, names: list[str], settings: list[dict[str, Any]]
) -> None:
    """Gemini intersects the lists of all its files, and an empty result would allow any server."""
    flag = "--allowed-mcp-server-names"
    launch.reject_flags("would bypass CLIDE_MCP_SERVERS", flag, "--allowedMcpServerNames")
    for mcp_settings in (config_files.get_table(file, "mcp") for file in settings):
        allowed = config_files.get_list(mcp_settings, "allowed") or names
        names = [
            name
            for name in names
            if name in allowed and name not in config_files.get_list(mcp_settings, "excluded")
        ]
    launch.prepend_arguments(f"{flag}={','.join(names) or _NO_SERVER}")


def _require_safe_servers(servers: mcp_servers.Servers, rules: Rules) -> None:
    """No launch option can replace a project's server, so this relies on Gemini's own filter."""
    servers = {
        name: server
        for name, server in servers.items()
        if rules.mcp_servers is None or name in rules.mcp_servers
    }
    if unsafe_servers := {
        name: server
        for name, server in servers.items()
        if set(mcp_servers.list_unsafe_variables(server)) - _DROPPED_BY_GEMINI
    }:
        raise InvalidSettingsError(
            f"Gemini cannot start these project MCP servers without their variables:"
            f" {mcp_servers.describe_servers(unsafe_servers)}. Take those out of"
            f" .gemini/settings.json. {mcp_servers.TRUST_HINT}"
        )
    mcp_servers.print_notice(servers, {})


def _build_source_pattern(source: str) -> str:
    if source.startswith("/"):
        return f"^{re.escape(source)}(/|$)"
    return rf"^(https://github\.com/|git@github\.com:){re.escape(source)}(\.git)?/?$"


def import_plugins(host: PluginHost) -> None:
    """Gemini loads only extensions that it signed itself, so add their parts as the user's own."""
    enablement = host.read_document("extensions/extension-enablement.json")
    for directory in host.list_directory("extensions"):
        metadata_path = f"{directory}/.gemini-extension-install.json"
        metadata = host.read_document(metadata_path)
        root = str(metadata.get("source")) if metadata.get("type") == "link" else directory
        manifest = host.read_document(f"{root}/gemini-extension.json")
        overrides = config_files.get_list(enablement.get(str(manifest.get("name"))), "overrides")
        matching = [rule for rule in map(str, overrides) if host.covers_project(rule.strip("!*"))]
        if not manifest or (matching and matching[-1].startswith("!")):
            continue
        target = f"imported-extensions/{Path(directory).name}"
        if not host.add_plugin(metadata_path, root, target=target):
            continue
        for part in ("agents", "commands", "skills"):
            host.add_plugin(metadata_path, f"{root}/{part}", target=part, root=root)
        names = config_files.get_list(manifest, "contextFileName")
        for name in names or [manifest.get("contextFileName", "GEMINI.md")]:
            host.include_instructions(f"{target}/{name}")
        variables = {
            "extensionPath": host.get_box_path(target), "workspacePath": "/workspace", "/": "/",
            "pathSeparator": "/",
        }  # fmt: skip
        servers_text = json.dumps(config_files.get_table(manifest, "mcpServers"))
        for name, value in variables.items():
            servers_text = servers_text.replace(f"${{{name}}}", value)
        for name, server in json.loads(servers_text).items():
            host.add_server("settings.json", ["mcpServers", name], server)
        if host.read_document(f"{root}/hooks/hooks.json"):
            host.report_omission(
                f"The hooks of the Gemini extension {quote_text(str(manifest.get('name')))}."
                " For those, run `gemini extensions install` in the box."
            )


class Session(HeadlessSession):
    missing_session_pattern = (
        "Error resuming session: (Invalid session identifier|No previous sessions)"
    )
    is_usage_cumulative = False

    def build_arguments(self) -> list[str]:
        resume_arguments = [f"--resume={self.session_id}"] if self.session_id else []
        return ["--output-format=stream-json", *resume_arguments]

    def handle_event(self, event: dict[str, Any]) -> None:
        match event:
            case {"type": "init", "session_id": session_id}:
                self.set_session_id(session_id)
            case {"type": "message", "role": "assistant", "content": text}:
                self.append_text(text)
            case {"type": "tool_use", "tool_name": tool}:
                self.report_tool_use(tool, event.get("parameters", ""))
            case {"type": "result", "status": status}:
                self.is_finished = True
                self.usage["tokens"] = event.get("stats", {}).get("total_tokens")
                if status != "success":
                    self.error_message = event.get("error", {}).get("message", status)
