"""Exports one agent's instructions, files, settings and plugins."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from clide.catalog.agents import Agent
from clide.catalog.import_rules import parse_imports
from clide.catalog.variables import expand_variables
from clide.host.cli.imports.documents import DocumentExport, read_document
from clide.host.cli.imports.file_export import FileExport
from clide.host.cli.imports.host_files import RejectedFileError
from clide.host.cli.imports.refresh import compute_selection_digest
from clide.host.cli.imports.servers import ServerExport
from clide.lib.agent_adapters import load_adapter
from clide.lib.agent_adapters.config_files import get_table
from clide.lib.guard.context import WORKSPACE
from clide.runtime.import_layout import HOME_MARKER
from clide.util.errors import quote_text


class AgentPaths:
    """Expands a descriptor's paths, which may be relative to the agent's directory."""

    def __init__(self, agent: Agent, environment: Mapping[str, str]) -> None:
        self.agent, self.rules, self._environment = agent, parse_imports(agent), environment

    def get_host_path(self, template: str = "") -> Path:
        names = (
            expand_variables(text, self._environment) for text in (self.rules.directory, template)
        )
        return Path(os.path.abspath(os.path.join(*map(os.path.expanduser, names))))

    def get_target(self, template: str = "") -> str:
        directory, name = (
            expand_variables(text, {"HOME": "~"}) for text in (self.rules.directory, template)
        )
        path = name if name.startswith("~/") else f"{directory}/{name}"
        return path.removeprefix("~/").rstrip("/")


class AgentExport:
    """Implements `PluginHost` for the agent's adapter."""

    def __init__(self, paths: AgentPaths, files: FileExport, servers: ServerExport) -> None:
        self._paths, self._files, self._servers = paths, files, servers
        self.instructions: dict[str, str] = {}
        self.documents: dict[str, DocumentExport] = {}
        self.state_files: dict[str, tuple[list[str], str]] = {}
        self.invalid_targets: list[str] = []
        self.notes: list[str] = []
        self.imported_names: list[str] = []

    def add_settings(self) -> None:
        paths = self._paths
        for template in paths.agent.instructions:
            target = paths.get_target(template)
            if text := self._files.read_instructions(paths.get_host_path(template), target):
                self.instructions[target] = text
                self.imported_names.append(Path(target).name)
        for name in paths.rules.files:
            if self._files.add_path(paths.get_host_path(name), paths.get_target(name)):
                self.imported_names.append(name)
        for pattern, rules in paths.rules.documents.items():
            for template in self._expand_pattern(pattern):
                if self._files.is_excluded(target := paths.get_target(template)):
                    continue
                self.invalid_targets.append(target)
                with self._files.report_rejection(paths.get_host_path(template)):
                    if "*" in rules.ignored:
                        self._watch_listed_keys(template, [*rules.values, *rules.servers])
                    document = self._get_document(template)
                    document.add_listed_settings(rules)
                    self.invalid_targets.remove(target)
                    if len(document.entries) > len(document.server_names):
                        self.imported_names.append(Path(target).name)

    def add_plugins(self) -> None:
        file_count = len(self._files.files)
        if import_plugins := getattr(load_adapter(self._paths.agent.name), "import_plugins", None):
            import_plugins(self)
        if len(self._files.files) > file_count:
            self.imported_names.append("plugins")

    def read_document(self, path: str) -> dict[str, Any]:
        with self._files.report_rejection(host_path := self._resolve_name(path)):
            return read_document(self._files, host_path)
        return {}

    def list_directory(self, path: str) -> list[str]:
        directory = self._resolve_name(path)
        with suppress(RejectedFileError, OSError):
            children = sorted(self._files.host.resolve_path(directory).iterdir())
            subdirectories = sorted(filter(Path.is_dir, children), key=os.path.getmtime)
            return [str(directory / child.name) for child in subdirectories]
        return []

    def add_plugin(
        self,
        referrer: str,
        path: object,
        *,
        target: str | None = None,
        root: str | None = None,
        is_file: bool = False,
    ) -> bool:
        host, host_path = self._files.host, self._resolve_name(str(path))
        if not isinstance(path, str) or (is_file and not host_path.is_file()):
            return False
        box_target = (
            self._paths.get_target(target) if target else self._files.mapping.get_target(host_path)
        )
        if not box_target:
            return True  # It is in the project.
        with self._files.report_rejection(host_path):
            if ".." in box_target.split("/") or (
                root
                and not host.resolve_path(host_path).is_relative_to(
                    host.resolve_path(self._resolve_name(root))
                )
            ):
                raise RejectedFileError("it is outside the plugin that names it.")
            real_referrer = host.resolve_path(self._resolve_name(referrer))
            if self._files.add_path(host_path, box_target, referrer=real_referrer, is_plugin=True):
                self._report_plugin_servers(host_path, box_target)
                return True
        return False

    def add_value(self, document: str, keys: list[str], value: Any) -> None:
        self._get_document(document).add_entry(keys, value)

    def add_item(self, document: str, keys: list[str], item: Any, identity_key: str) -> None:
        self._get_document(document).add_entry(keys, item, is_item=True, identity_key=identity_key)

    def add_server(self, document: str, keys: list[str], server: Any) -> None:
        with self._files.report_rejection(self._paths.get_host_path(document)):
            self._get_document(document).add_server(keys, server, is_from_plugin=True)

    def include_instructions(self, target: str) -> None:
        if self._paths.get_target(target) in self._files.files:
            file = self._paths.get_target(self._paths.agent.instructions[-1])
            self.instructions[file] = f"{self.instructions.get(file, '')}\n@./{target}\n"

    def get_box_path(self, target: str) -> str:
        return f"{HOME_MARKER}/{self._paths.get_target(target)}"

    def is_in_project(self, path: object) -> bool:
        return Path(str(path)).is_relative_to(self._files.mapping.workspace)

    def covers_project(self, directory: str) -> bool:
        return self._files.mapping.workspace.is_relative_to(directory)

    def report_omission(self, message: str) -> None:
        self.notes.append(f"Left out: {message}")

    def _watch_listed_keys(self, template: str, patterns: list[str]) -> None:
        """The host's agent rewrites its state file all the time, mostly with nothing to import."""
        host = self._files.host
        real_path = host.resolve_path(self._paths.get_host_path(template))
        if not host.find_writable_directory(real_path):
            patterns = [pattern.replace(WORKSPACE, "") for pattern in patterns]
            self.state_files[str(real_path)] = (
                patterns,
                compute_selection_digest(str(real_path), patterns),
            )

    def _report_plugin_servers(self, directory: Path, target: str) -> None:
        if f"{target}/.mcp.json" not in self._files.files:
            return
        document = self.read_document(str(directory / ".mcp.json"))
        for name, server in (get_table(document, "mcpServers") or document).items():
            self.notes += [
                f"A plugin's MCP server {quote_text(name)} {need}"
                for need in self._servers.list_needs(get_table(server))
            ]

    def _resolve_name(self, name: str) -> Path:
        path = self._paths.get_host_path() / self._files.mapping.expand_home(name.replace("\0", ""))
        return Path(os.path.normpath(path))

    def _get_document(self, template: str) -> DocumentExport:
        if (target := self._paths.get_target(template)) not in self.documents:
            path = self._paths.get_host_path(template)
            self.documents[target] = DocumentExport(self._files, self._servers, path)
        return self.documents[target]

    def _expand_pattern(self, pattern: str) -> Iterator[str]:
        directory, _, name_pattern = pattern.rpartition("/")
        if "*" not in name_pattern:
            yield pattern
            return
        with suppress(RejectedFileError, OSError):
            real_directory = self._files.host.resolve_path(self._paths.get_host_path(directory))
            for name in sorted(os.listdir(real_directory)):
                if fnmatchcase(name, name_pattern) and "$" not in name:
                    yield f"{directory}/{name}"
