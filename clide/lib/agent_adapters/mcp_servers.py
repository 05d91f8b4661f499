"""Renders the limits on MCP servers, and finds variables that would inject code into one."""

import sys
from collections.abc import Mapping
from typing import Any

from clide.lib.agent_adapters.config_files import get_table
from clide.lib.guard import relay_tools
from clide.lib.guard.rules import Rules
from clide.util.errors import quote_text

_UNSAFE_VARIABLES = (
    "PYTHONPATH", "PYTHONSTARTUP", "PYTHONHOME", "NODE_OPTIONS", "NODE_PATH", "BASH_ENV", "ENV",
)  # fmt: skip
TRUST_HINT = "CLIDE_TRUST_MCP_ENV=true in .env trusts them."

Servers = dict[str, dict[str, Any]]


def list_unsafe_variables(server: Mapping[str, Any]) -> list[str]:
    names = (key.partition("=")[0] for key in get_table(server, "env"))
    return [name for name in names if _is_unsafe_variable(name)]


def filter_unsafe_servers(servers: Mapping[str, Any]) -> Servers:
    return {name: server for name, server in servers.items() if list_unsafe_variables(server)}


def sanitize_server(server: Mapping[str, Any]) -> dict[str, Any]:
    safe_variables = {
        key: value
        for key, value in get_table(server, "env").items()
        if not _is_unsafe_variable(key.partition("=")[0])
    }
    return {**server, "env": safe_variables}


def describe_servers(servers: Servers) -> str:
    return ", ".join(
        f"{quote_text(name)} ({quote_text(', '.join(list_unsafe_variables(server)))[1:-1]})"
        for name, server in servers.items()
    )


def print_notice(started_servers: Servers, blocked_servers: Servers) -> None:
    parts = [f"started without these variables: {describe_servers(started_servers)}"] * bool(
        started_servers
    )
    parts += [f"not started, for these variables: {describe_servers(blocked_servers)}"] * bool(
        blocked_servers
    )
    if parts:
        print(f"clide: project MCP servers {'; '.join(parts)}. {TRUST_HINT}", file=sys.stderr)


def _is_unsafe_variable(name: str) -> bool:
    return name in _UNSAFE_VARIABLES or name.startswith(("LD_", "DYLD_"))


def build_managed_limits(rules: Rules) -> dict[str, Any]:
    """Return the limits on servers and plugins, in the format of Claude Code and Copilot."""
    limits: dict[str, Any] = {}
    if rules.mcp_servers is not None:
        limits["allowedMcpServers"] = [{"serverName": name} for name in rules.mcp_servers]
    if rules.plugins is not None:
        limits["strictKnownMarketplaces"] = [
            {"source": "directory", "path": source}
            if source.startswith("/")
            else {"source": "github", "repo": source}
            for source in rules.plugins
        ]
    return limits


def build_relay_servers(rules: Rules) -> dict[str, Any]:
    """Return the joined relay by its name, in the format of Claude Code, Copilot and Gemini."""
    server = {"type": "http", **(rules.relay or {}), "timeout": relay_tools.TIMEOUT_SECONDS * 1000}
    return {relay_tools.SERVER_NAME: server} if rules.relay else {}
