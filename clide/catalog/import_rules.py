"""The `[imports]` table of an agent's descriptor: an allowlist of the host user's settings."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from clide.catalog.agents import Agent


class DocumentRules(NamedTuple):
    """Keys of a JSON or TOML file, as dotted glob patterns. Any other key is left out."""

    values: Sequence[str] = ()
    # Each names files or directories, which are copied too.
    paths: Sequence[str] = ()
    # An argument list, or a table with a shell command under "command".
    commands: Sequence[str] = ()
    # Tables of hook lists by event.
    hooks: Sequence[str] = ()
    # The events whose hooks can approve a tool. That answer is discarded.
    filtered_hooks: Sequence[str] = ()
    # Tables of MCP servers by name.
    servers: Sequence[str] = ()
    # Exceptions to the patterns above.
    excluded: Sequence[str] = ()
    # Left out without a report, since they are state or are handled elsewhere.
    ignored: Sequence[str] = ()
    # With one of these set, `model` names another provider's model, and is left out.
    provider_keys: Sequence[str] = ()
    # By key: an item that the list must keep if the user sets it.
    required_items: Mapping[str, str] = {}


class AgentImports(NamedTuple):
    directory: str
    # Files and directories, relative to `directory`. The descriptor's `instructions` are implied.
    files: Sequence[str]
    # By path, which is relative to `directory` and may have a `*` in its last component.
    documents: Mapping[str, DocumentRules]
    # Glob patterns of the variables that an imported .bashrc may not export.
    reserved_variables: Sequence[str]


def parse_imports(agent: Agent) -> AgentImports:
    table = agent.imports
    return AgentImports(
        table.get("directory", agent.instructions[-1].rpartition("/")[0]),
        table.get("files", ()),
        {path: DocumentRules(**rules) for path, rules in table.get("documents", {}).items()},
        table.get("reserved_variables", ()),
    )
