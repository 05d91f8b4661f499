"""Writes the export, its report, and what `refresh` needs to detect a change."""

import json
import marshal
import os
import re
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from clide.catalog import agents
from clide.host.cli import env_file, projects
from clide.host.cli.imports import approvals, credential_spans, credentials, report
from clide.host.cli.imports.export import Export, Sources
from clide.host.cli.imports.file_export import ScanCache
from clide.host.cli.imports.refresh import HOME_VARIABLE, get_path_version
from clide.host.cli.projects import Project
from clide.runtime import import_layout
from clide.settings import envfile, keys
from clide.settings.model import Settings
from clide.util import console, locks
from clide.util.atomic_files import write_atomically

_CACHE_NAME = "import-cache"
# An upgrade of these invalidates the export.
_SCANNER_FILES = (approvals.__file__, credentials.__file__, credential_spans.__file__)
_HOME_VARIABLES = (HOME_VARIABLE, "HOME", "USERPROFILE")


def update_export(project: Project, inputs_path: Path) -> bool:
    """Return whether the manifest changed."""
    record_directory = projects.get_record_directory(project)
    directory = record_directory / "host" / import_layout.DIRECTORY_NAME
    directory.mkdir(exist_ok=True)
    directory.chmod(0o755)  # For the agent's uid. Only the user can enter the record directory.
    with locks.acquire_lock(directory):
        records = projects.list_records()
        if not (workspace := projects.get_workspace(project)):
            return False
        # Read before the files themselves, so that an edit in between causes another export.
        own_paths = [project.env_file, projects.get_shared_keys_path(), *map(Path, _SCANNER_FILES)]
        own_paths.append(projects.get_projects_directory())
        own_paths += [
            projects.get_record_directory(record.project) / projects.RECORD_FILENAME
            for record in records
        ]
        versions = {str(path): get_path_version(str(path)) for path in map(Path.resolve, own_paths)}
        settings = _read_settings(project)
        variable_names = _list_directory_variables()
        sources = Sources(
            _build_environment(variable_names),
            workspace,
            [path for record in records for path in record.writable_directories],
            [projects.get_config_directory(), *(record.project.env_file for record in records)],
        )
        cache_path = record_directory / _CACHE_NAME
        real_keys = [key.get_secret_value() for key in settings.real_keys.values()]
        scan_inputs = ([*map(get_path_version, _SCANNER_FILES)], sources[:2], real_keys)
        cache_key = sha256(ascii(scan_inputs).encode()).hexdigest()
        export = Export(settings, sources, directory, _read_cache(cache_path, cache_key))
        has_changed = _write_manifest(directory, export)
        _write_report(project, export)
        write_atomically(cache_path, marshal.dumps({cache_key: export.files.cache}), 0o600)
        inputs = {
            "variables": {
                name: os.environ.get(name) for name in (*_HOME_VARIABLES, *variable_names)
            },
            "paths": versions | export.files.host.versions,
            "state_files": export.state_files,
        }
        write_atomically(inputs_path, marshal.dumps(inputs), 0o600)
    return has_changed


def _read_settings(project: Project) -> Settings:
    values = envfile.parse_env_file(env_file.read_content(project.env_file))
    if project.is_managed:
        shared_content = env_file.read_content(projects.get_shared_keys_path())
        values = keys.merge_shared_keys(values, envfile.parse_env_file(shared_content))
    return Settings.from_values(values)


def _list_directory_variables() -> list[str]:
    templates = [str([agent.instructions, agent.imports]) for agent in agents.load_agents()]
    return sorted(set(re.findall(r"\$\{(\w+)", "".join(templates))))


def _build_environment(variable_names: list[str]) -> dict[str, str]:
    if home := os.environ.get(HOME_VARIABLE):
        return {"HOME": os.path.abspath(home)}
    return {name: os.environ.get(name, "") for name in variable_names} | {"HOME": str(Path.home())}


def _read_cache(path: Path, cache_key: str) -> ScanCache:
    with suppress(OSError, EOFError, ValueError, TypeError, KeyError):
        return dict(marshal.loads(path.read_bytes())[cache_key])
    return {}


def _write_manifest(directory: Path, export: Export) -> bool:
    manifest = export.build_manifest()
    is_empty = not any(manifest[part] for part in ("files", "instructions", "documents"))
    content = json.dumps(manifest).encode()
    version, version_path = sha256(content).hexdigest(), directory / import_layout.VERSION_NAME
    # While nothing was ever imported there is no version, so the box has nothing to do.
    has_changed = version_path.read_text() != version if version_path.exists() else not is_empty
    contents = {import_layout.MANIFEST_NAME: content, import_layout.VERSION_NAME: version.encode()}
    if has_changed:
        for name, file_content in contents.items():
            write_atomically(directory / name, file_content, 0o644, ignore_umask=True)
    used_names = {*contents, *(digest for digest, _ in export.files.files.values())}
    for name in set(os.listdir(directory)) - used_names:
        (directory / name).unlink()
    return has_changed


def _write_report(project: Project, export: Export) -> None:
    """Print each note once."""
    previous = report.read_report(project)
    if export.imported and not previous["imported"]:
        console.print_message(
            "Your agents' settings are imported, without credentials. `clide status` lists them,"
            " and CLIDE_IMPORT=none removes them."
        )
    report.print_notes([note for note in export.notes if note not in previous["notes"]])
    write_atomically(
        projects.get_record_directory(project) / report.REPORT_NAME,
        json.dumps({"imported": export.imported, "notes": export.notes}).encode(),
        0o600,
    )
