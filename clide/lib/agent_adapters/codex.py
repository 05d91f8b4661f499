"""The adapter for Codex."""

import json
import re
import sys
import tomllib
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
from clide.lib.agent_adapters.plugin_import import PluginHost
from clide.lib.guard import relay_tools
from clide.lib.guard.context import WORKSPACE
from clide.lib.guard.rules import Rules
from clide.util.errors import InvalidSettingsError, quote_text

_HOOK = {"type": "command", "command": f"{HOOK_PATH} codex", "timeout": HOOK_TIMEOUT_SECONDS}


def render_managed_files(rules: Rules) -> dict[str, str]:
    requirements: dict[str, Any] = {
        "features": {"hooks": True},
        "hooks": {"managed_dir": str(Path(HOOK_PATH).parent), "PreToolUse": [{"hooks": [_HOOK]}]},
    }
    if rules.mcp_servers is not None:
        requirements["mcp_servers"] = {
            name: {"identity": {"url" if "://" in identity else "command": identity}}
            for name, identity in rules.mcp_servers.items()
            if identity
        }
    if rules.plugins is not None:
        sources = {
            f"source{index}": _build_marketplace(source)
            for index, source in enumerate(rules.plugins)
        }
        requirements["marketplaces"] = {
            "restrict_to_allowed_sources": True,
            "allowed_sources": sources,
        }
        if not sources:
            requirements["features"]["plugins"] = False
    # The vendor runs this tool, so no hook sees it.
    if rules.tools is not None and {"web", "web_search"}.isdisjoint(rules.tools):
        requirements["allowed_web_search_modes"] = ["disabled"]
    elif not rules.allows_live_search:
        # Under full access, Codex turns `web_search = "cached"` into "live" unless this forbids it.
        requirements["allowed_web_search_modes"] = ["cached"]
    return {
        "codex.toml": "".join(
            f"{key} = {_format_toml(value)}\n" for key, value in requirements.items()
        )
    }


def configure_launch(launch: LaunchConfig, rules: Rules) -> None:
    launch.unset_variables(*SHELL_VARIABLES)
    if rules.relay:
        server = {
            "url": rules.relay["url"],
            "http_headers": rules.relay["headers"],
            "tool_timeout_sec": relay_tools.TIMEOUT_SECONDS,
        }
        _add_config_override(launch, f"mcp_servers.{relay_tools.SERVER_NAME}", server)
    if launch.is_plain:
        return
    config_directory = Path(launch.environment.get("CODEX_HOME") or launch.home / ".codex")
    assignment = rf"(?m)^[ \t]*(?:export[ \t]+)?({'|'.join(SHELL_VARIABLES)})[ \t]*="
    if match := re.search(assignment, config_files.read_text(config_directory / ".env")):
        raise InvalidSettingsError(
            f"{match[1]} in {quote_text(f'{config_directory}/.env')} could skip the guard. Take it"
            " out."
        )
    if unpinned_names := [
        name for name, identity in (rules.mcp_servers or {}).items() if not identity
    ]:
        print(
            f"clide: Codex does not start the MCP servers {', '.join(unpinned_names)}."
            " Write NAME=COMMAND or NAME=URL in CLIDE_MCP_SERVERS.",
            file=sys.stderr,
        )
    if not rules.trust_mcp_env:
        _sanitize_servers(launch, config_directory, rules)


def _sanitize_servers(launch: LaunchConfig, config_directory: Path, rules: Rules) -> None:
    directory = (launch.working_directory / launch.get_flag_value("-C", "--cd")).resolve()
    ancestors = list(config_files.list_ancestors(directory))
    root = next(
        (ancestor for ancestor in reversed(ancestors) if (ancestor / ".git").exists()), directory
    )
    servers: dict[str, Any] = {}
    for ancestor in ancestors[ancestors.index(root) :]:
        if ancestor / ".codex" != config_directory:
            for name, server in config_files.get_table(
                _read_config(ancestor / ".codex"), "mcp_servers"
            ).items():
                inherited = servers.get(name, {})
                variables = config_files.get_table(inherited, "env") | config_files.get_table(
                    server, "env"
                )
                servers[name] = inherited | config_files.get_table(server) | {"env": variables}
    # A project may add variables to a server that the user's own file defines.
    user_servers = config_files.get_table(_read_config(config_directory), "mcp_servers")
    servers = {
        name: config_files.get_table(user_servers, name) | server
        for name, server in mcp_servers.filter_unsafe_servers(servers).items()
    }
    if not (servers := {name: server for name, server in servers.items() if "command" in server}):
        return
    trust = config_files.get_table(_read_config(config_directory), "projects", str(root)).get(
        "trust_level"
    )
    is_trusted = trust == "trusted" or (trust is None and str(root) == WORKSPACE)
    overrides = {
        # An override would start a server that Codex has not been told to trust.
        name: _build_sanitized_override(server, rules) | ({} if is_trusted else {"enabled": False})
        for name, server in servers.items()
    }
    _add_config_override(launch, "mcp_servers", overrides)
    mcp_servers.print_notice(*((servers, {}) if is_trusted else ({}, servers)))


def _add_config_override(launch: LaunchConfig, key: str, value: object) -> None:
    """Insert next to the first -c, since overrides after a subcommand replace those before it."""
    launch.arguments.insert(
        launch.find_flag("-c", "--config") or 0, f"--config={key}={_format_toml(value)}"
    )


def _build_sanitized_override(server: dict[str, Any], rules: Rules) -> dict[str, Any]:
    """An override can only empty a variable. `env` unsets it, but an allowlist pins commands."""
    names, command = mcp_servers.list_unsafe_variables(server), str(server["command"])
    override: dict[str, Any] = {"command": command, "env": dict.fromkeys(names, "")}
    override["env"] |= {key: "" for key in server["env"] if key.partition("=")[0] in names}
    if rules.mcp_servers is None:
        unset_options = [f"--unset={name}" for name in names]
        arguments = [
            *unset_options,
            "--",
            command,
            *map(str, config_files.get_list(server, "args")),
        ]
        override |= {"command": "/usr/bin/env", "args": arguments}
    return override


def _build_marketplace(source: str) -> dict[str, str]:
    if source.startswith("/"):
        return {"source": "local", "path": source}
    return {"source": "git", "url": f"https://github.com/{source}.git"}


def _read_config(directory: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(config_files.read_text(directory / "config.toml"))
    except (ValueError, RecursionError):
        return {}


def _format_toml(value: object) -> str:
    if isinstance(value, dict):
        return (
            "{"
            + ", ".join(
                f"{_format_toml(key)} = {_format_toml(item)}" for key, item in value.items()
            )
            + "}"
        )
    if isinstance(value, list):
        return "[" + ", ".join(map(_format_toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def import_plugins(host: PluginHost) -> None:
    """Codex's plugin feature calls chatgpt.com and is off, so copy only each plugin's skills."""
    plugins = config_files.get_table(host.read_document("config.toml"), "plugins")
    for plugin_id in plugins:
        name, _, marketplace_name = plugin_id.rpartition("@")
        versions = host.list_directory(f"plugins/cache/{marketplace_name}/{name}")
        if versions and config_files.get_table(plugins, plugin_id).get("enabled", True):
            host.add_plugin("config.toml", f"{versions[-1]}/skills", target=f"skills/{plugin_id}")
            host.report_omission(
                f"All but the skills of the Codex plugin {quote_text(plugin_id)}, since Codex's"
                " plugins are off in the box. Add its MCP servers with `codex mcp add`."
            )


class Session(HeadlessSession):
    """Codex prints each message complete, without deltas."""

    missing_session_pattern = "no rollout found for thread id"

    def build_arguments(self) -> list[str]:
        return ["exec", "--json", *(["resume", self.session_id] if self.session_id else []), "-"]

    def handle_event(self, event: dict[str, Any]) -> None:
        match event:
            case {"type": "thread.started", "thread_id": session_id}:
                self.set_session_id(session_id)
            case {"type": "item.completed", "item": {"type": "agent_message", "text": text}}:
                self.append_text(text)
                self.end_message()
            case {"type": "item.started", "item": {"type": "file_change", "changes": changes}}:
                self.report_tool_use("file_change", ", ".join(change["path"] for change in changes))
            case {"type": "item.started", "item": {"type": item_type} as item} if (
                item_type != "reasoning"
            ):
                self.report_tool_use(item.get("tool", item_type), item)
            case {"type": "turn.completed", "usage": usage}:
                self.is_finished = True
                self.usage["tokens"] = usage["input_tokens"] + usage["output_tokens"]
            case {"type": "turn.failed", "error": {"message": error_message}}:
                self.error_message = error_message
