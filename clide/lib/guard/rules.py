"""The operator's settings and the agents' tools, as root writes them for the hook and launcher."""

import json
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from clide.catalog.agents import Agent

RULES_DIRECTORY = "/run/clide/guard"
RULES_FILE = f"{RULES_DIRECTORY}/rules.json"
# Maps each tool type of a descriptor to the category by which CLIDE_TOOLS selects it.
TOOL_CATEGORIES = {
    "shell": "shell",
    "read": "read",
    # Reads a directory recursively.
    "search": "read",
    # Lists the names that match its `pattern` argument.
    "glob": "read",
    "edit": "write",
    # Replaces a file's entire content.
    "overwrite": "write",
    "web": "web",
    "agents": "agents",
    "mcp": "mcp",
    # Only plans, asks or keeps notes, so CLIDE_TOOLS never disables it.
    "exempt": "",
}


class HookFormat(NamedTuple):
    """How an agent calls the hook. The defaults are Claude Code's format."""

    tool_name_key: str = "tool_name"
    tool_input_key: str = "tool_input"
    # Whether the tool's input may be an object that is encoded as a JSON string.
    has_json_string_input: bool = False
    # Whether the hook also receives what the agent types into a running program.
    sees_keystrokes: bool = True
    # With a key, a denial is also printed to stdout, as a JSON object with these fields.
    denial_reason_key: str = ""
    denial_fields: Mapping[str, Any] = {}


class Rules(NamedTuple):
    """None means no limit."""

    home: str
    allow_credential_files: bool = False
    confine_files: bool = False
    tools: Sequence[str] | None = None
    trust_mcp_env: bool = False
    # Maps each server name to its command or URL, if the operator specified one.
    mcp_servers: Mapping[str, str] | None = None
    plugins: Sequence[str] | None = None
    # The joined relay's `url` and `headers`, which hold only a placeholder.
    relay: Mapping[str, Any] | None = None
    # Whether the request inspector passes Codex's live web search.
    allows_live_search: bool = False
    # The box's paths of the directories in CLIDE_MOUNTS.
    mounts: Sequence[str] = ()
    # `merge_descriptors` sets the rest. See `clide.catalog.agents.Agent`.
    tool_types: Mapping[str, str] = {}
    working_directories: Sequence[str] = ()
    temp_file_markers: Sequence[str] = ()
    hook_formats: Mapping[str, Mapping[str, Any]] = {}

    @classmethod
    def from_file(cls) -> "Rules":
        with open(RULES_FILE, "rb") as file:
            return cls(**json.load(file)["rules"])


def merge_descriptors(rules: Rules, agents: Sequence["Agent"]) -> Rules:
    """Add the guard's part of each descriptor, so that the hook parses only the rules file."""
    tool_types: dict[str, str] = {}
    for agent in agents:
        for tool_type, names in agent.tools.items():
            if tool_type not in TOOL_CATEGORIES:
                raise ValueError(
                    f"{agent.name}.toml has the unknown tool type {tool_type}."
                    f" Choose from {', '.join(TOOL_CATEGORIES)}."
                )
            for name in names:
                if tool_types.setdefault(name, tool_type) != tool_type:
                    raise ValueError(
                        f"{agent.name}.toml lists {name} as {tool_type}, but it is already"
                        f" listed as {tool_types[name]}. A tool name has one type in all agents."
                    )
    return rules._replace(
        tool_types=tool_types,
        working_directories=[path for agent in agents for path in agent.working_directories],
        temp_file_markers=[marker for agent in agents for marker in agent.temp_file_markers],
        hook_formats={agent.name: agent.hook for agent in agents},
    )
