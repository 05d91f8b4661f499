"""Builds the manifest of everything that CLIDE_IMPORT selects."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from clide.catalog.agents import load_agents
from clide.host.cli.imports.agent_export import AgentExport, AgentPaths
from clide.host.cli.imports.file_export import FileExport, ScanCache
from clide.host.cli.imports.host_files import HostFiles, RejectedFileError
from clide.host.cli.imports.path_mapping import PathMapping
from clide.host.cli.imports.servers import ServerExport
from clide.runtime import import_layout
from clide.settings.model import Settings
from clide.util.errors import escape_text

# Several agents read these.
_SHARED_PATHS = (".agents/skills",)
# Bash would run these unchecked, so they go where /etc/clide-bashrc.sh finds them.
_SHELL_STARTUP_FILES = (".bashrc", ".bash_profile", ".bash_login", ".profile")
_PROTECTED_TARGETS = (
    ".gitconfig", ".config/git", ".config/git/config",
    ".local/bin/clide", ".local/share/clide", ".local/state/clide",
)  # fmt: skip


class Sources(NamedTuple):
    """`environment` has HOME, and the variables that relocate an agent's directory."""

    environment: Mapping[str, str]
    workspace: Path
    writable_directories: Iterable[Path]
    private_paths: Iterable[Path]


class Export:
    def __init__(
        self, settings: Settings, sources: Sources, blob_directory: Path, cache: ScanCache
    ) -> None:
        home = Path(sources.environment["HOME"])
        self._agent_paths = [AgentPaths(agent, sources.environment) for agent in load_agents()]
        directories = {paths.get_host_path(): paths.get_target() for paths in self._agent_paths}
        self.files = FileExport(
            HostFiles(home, sources.writable_directories, sources.private_paths),
            PathMapping(home, sources.workspace, directories),
            blob_directory,
            known_keys=[key.get_secret_value() for key in settings.real_keys.values()],
            excluded_targets=settings.clide_import.excluded_paths,
            protected_targets=self._list_protected_targets(),
            previous_cache=cache,
        )
        self.imported: list[str] = []
        self.notes: list[str] = []
        self.state_files: dict[str, tuple[list[str], str]] = {}
        self._instructions: dict[str, str] = {}
        self._documents: dict[str, list[dict[str, Any]] | None] = {}
        if settings.clide_import.is_enabled:
            self._add_dotfiles(home, settings.clide_import.added_paths)
            self._add_agents(settings)
        self.notes = list(dict.fromkeys([*self.notes, *self.files.list_notes()]))

    def build_manifest(self) -> dict[str, Any]:
        return {
            "format": import_layout.FORMAT_VERSION,
            "files": self.files.files,
            "instructions": self._instructions,
            "documents": self._documents,
        }

    def _list_protected_targets(self) -> set[str]:
        """A whole copy of one of these would bypass the allowlist, or shadow a launcher."""
        targets = set(_PROTECTED_TARGETS)
        for paths in self._agent_paths:
            agent = paths.agent
            templates = [
                "",
                *agent.instructions,
                *agent.seeds,
                *agent.logins,
                *paths.rules.documents,
            ]
            targets |= {*map(paths.get_target, templates), f".local/bin/{agent.name}"}
        return targets

    def _add_dotfiles(self, home: Path, added_paths: Iterable[str]) -> None:
        copied_names = []
        for name in (*_SHARED_PATHS, *added_paths):
            is_startup_file = name in _SHELL_STARTUP_FILES
            target = f"{import_layout.SHELL_DIRECTORY}/{name}" if is_startup_file else name
            if self.files.add_path(home / name, target):
                copied_names.append(name)
            elif name not in _SHARED_PATHS and not (home / name).exists():
                with self.files.report_rejection(home / name):
                    raise RejectedFileError("it does not exist. Correct CLIDE_IMPORT.")
        if copied_names:
            self.imported.append(f"home: {escape_text(', '.join(copied_names))}")
        if not set(copied_names).isdisjoint(_SHELL_STARTUP_FILES):
            patterns = [
                f"{pattern}\n"
                for paths in self._agent_paths
                for pattern in paths.rules.reserved_variables
            ]
            target = f"{import_layout.SHELL_DIRECTORY}/reserved-variables"
            self.files.add_content(target, "".join(patterns).encode())

    def _add_agents(self, settings: Settings) -> None:
        servers = ServerExport(settings)
        exports = [AgentExport(paths, self.files, servers) for paths in self._agent_paths]
        for export in exports:
            export.add_settings()
        # Last, so that large plugins cannot use up the limits. CLIDE_PLUGINS restricts their
        # sources, which a copy would bypass.
        for paths, export in zip(self._agent_paths, exports, strict=True):
            if settings.clide_plugins is None and not self.files.is_excluded(paths.get_target()):
                export.add_plugins()
            self.state_files |= export.state_files
            self._instructions |= export.instructions
            names = export.imported_names
            for target, document in export.documents.items():
                self.notes += document.notes
                names += [f"MCP server {name}" for name in document.server_names]
                if document.entries and not self.files.is_excluded(target):
                    self._documents[target] = document.entries
            self._documents |= dict.fromkeys(export.invalid_targets)
            self.notes += export.notes
            if names:
                self.imported.append(f"{paths.agent.name}: {escape_text(', '.join(names))}")
        if settings.clide_plugins is not None and self.imported:
            self.notes.append(
                "Left out all plugins, since CLIDE_PLUGINS is set. Install them in the box."
            )
