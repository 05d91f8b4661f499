"""Reads the agents' descriptors, data/agents/NAME.toml.

Every launch of an agent imports this module, so it imports little.
"""

import os
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

MODES = ("default", "plan", "acceptEdits", "bypassPermissions")
_DESCRIPTOR_DIRECTORY = os.path.join(os.path.dirname(__file__), "data", "agents")


class Agent(NamedTuple):
    name: str
    provider: str
    instructions: list[str]
    modes: Mapping[str, list[str]]
    mode_flags: list[str]
    plain_commands: list[str]
    # Tool names by type. `clide.lib.guard.rules.TOOL_CATEGORIES` lists the types.
    tools: Mapping[str, list[str]]
    why_no_other_mode: str = ""
    value_flags: Sequence[str] = ()
    arguments: Sequence[str] = ()
    command_flags: Mapping[str, str] = {}
    environment: Mapping[str, str] = {}
    brokered_environment: Mapping[str, str] = {}
    seeds: Mapping[str, dict[str, Any]] = {}
    # For each directory of CLIDE_MOUNTS: a flag that takes it, and by file, a value for its key.
    mount_flag: str = ""
    mount_seeds: Mapping[str, str] = {}
    logins: Mapping[str, dict[str, Any]] = {}
    # What file tools may access outside the workspace under CLIDE_CONFINE_FILES: directories, and
    # the files in /tmp whose names contain one of the markers.
    working_directories: Sequence[str] = ()
    temp_file_markers: Sequence[str] = ()
    # Overrides the defaults of `clide.lib.guard.rules.HookFormat`.
    hook: Mapping[str, Any] = {}
    # By path relative to /etc: a managed file to link to, and the content of a static file.
    etc_symlinks: Mapping[str, str] = {}
    etc_files: Mapping[str, str] = {}
    # The fields of `clide.catalog.import_rules.AgentImports`.
    imports: Mapping[str, Any] = {}


def list_agent_names() -> list[str]:
    file_names = os.listdir(_DESCRIPTOR_DIRECTORY)
    return sorted(name.removesuffix(".toml") for name in file_names if name.endswith(".toml"))


def load_agent(name: str) -> Agent:
    import tomllib  # Lazy, since the host command's fast path needs only the names.

    with open(os.path.join(_DESCRIPTOR_DIRECTORY, f"{name}.toml"), "rb") as file:
        return Agent(name, **tomllib.load(file))


@cache
def load_agents() -> tuple[Agent, ...]:
    return tuple(map(load_agent, list_agent_names()))
