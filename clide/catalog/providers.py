"""Providers and presets, each defined by one TOML file."""

import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from clide.catalog.agents import load_agents

_DATA_DIRECTORY = Path(__file__).with_name("data")


@dataclass(frozen=True)
class RepositoryWrites:
    """Each endpoint is listed below each prefix. `clide.policy.guards` has the placeholders."""

    prefixes: list[str]
    endpoints: list[str]


@dataclass(frozen=True)
class Provider:
    title: str
    # The hosts on which the gateway substitutes the real key, and the headers that may carry it.
    hosts: list[str]
    headers: list[str]
    placeholders: dict[str, str]
    # Aliases accepted in CLIDE_OWN_LOGIN, and the allowlist entries that such a login adds.
    # The agents that use the provider are added to `clients` from their descriptors.
    clients: list[str] = field(default_factory=list)
    logins: list[str] = field(default_factory=list)
    built_in: bool = True
    # Read-only hosts, which get no key and may have signed queries. `{0..9}` is a range.
    downloads: list[str] = field(default_factory=list)
    # Requests that create a credential are always denied. A request rule can allow `publishing`.
    minting: list[str] = field(default_factory=list)
    publishing: list[str] = field(default_factory=list)
    # On each host that these rules name, any other write is denied unless a request rule lists it.
    writes: list[str] = field(default_factory=list)
    # More listed writes. One whose path names a repository needs that repository to be writable.
    repository_writes: list[RepositoryWrites] = field(default_factory=list)
    # Maps a module of `clide.services.inspector.handlers` to the requests that it evaluates.
    inspectors: dict[str, list[str]] = field(default_factory=dict)
    git_host: str = ""
    git_user: str = ""
    git_helper: str = ""
    key_parameter_is_data: bool = False
    reads_token_from_body: bool = False
    environment: dict[str, str] = field(default_factory=dict)

    @property
    def git_hostname(self) -> str:
        return self.git_host.partition(":")[0]


@dataclass(frozen=True)
class Preset:
    title: str
    entries: list[str]
    built_in: bool = False
    # The preset is enabled if, before any agent ran, the project had a file or a dependency that
    # matches one of these globs. Python names are in lower case, with dashes.
    project_files: list[str] = field(default_factory=list)
    npm_dependencies: list[str] = field(default_factory=list)
    python_dependencies: list[str] = field(default_factory=list)
    # Its download logs reach third parties, so the gateway removes their free-form fields.
    has_public_logs: bool = False


def load_providers(gitlab_host: str = "gitlab.com") -> Mapping[str, Provider]:
    # `cache` would treat an omitted argument and its default as different keys.
    return _read_providers(gitlab_host)


@cache
def _read_providers(gitlab_host: str) -> Mapping[str, Provider]:
    return {
        file.stem: _parse_provider(file.stem, file.read_text().replace("{gitlab}", gitlab_host))
        for file in sorted(_DATA_DIRECTORY.glob("providers/*.toml"))
    }


def _parse_provider(name: str, text: str) -> Provider:
    fields = tomllib.loads(text)
    tables, patterns = fields.get("repository_writes", ()), fields.get("downloads", ())
    fields["repository_writes"] = [RepositoryWrites(**table) for table in tables]
    fields["downloads"] = [host for pattern in patterns for host in _expand_range(pattern)]
    agent_names = [agent.name for agent in load_agents() if agent.provider == name != agent.name]
    fields["clients"] = [*agent_names, *fields.get("clients", ())]
    return Provider(**fields)


def _expand_range(pattern: str) -> list[str]:
    if not (match := re.search(r"\{(\d+)\.\.(\d+)\}", pattern)):
        return [pattern]
    return [pattern.replace(match[0], str(n)) for n in range(int(match[1]), int(match[2]) + 1)]


@cache
def load_presets() -> Mapping[str, Preset]:
    files = sorted(_DATA_DIRECTORY.glob("presets/*.toml"))
    return {file.stem: Preset(**tomllib.loads(file.read_text())) for file in files}


def get_provider_key_names() -> set[str]:
    return {name for provider in load_providers().values() for name in provider.placeholders}
