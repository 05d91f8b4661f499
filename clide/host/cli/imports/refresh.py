"""Keeps the export current. Every agent command runs this, so it imports little."""

import json
import marshal
import os
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from clide.host.cli import projects
from clide.host.cli.projects import Project
from clide.util import console
from clide.util.errors import ClideError

# Names a directory to import from in place of the home directory.
HOME_VARIABLE = "CLIDE_IMPORT_HOME"
_INPUTS_NAME = "import-inputs"

PathVersion = tuple[int, ...]


def get_path_version(path: str) -> PathVersion:
    """Return an empty tuple if `path` is missing. A final symlink is not followed."""
    try:
        status = os.lstat(path)
    except (OSError, ValueError):
        return ()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def refresh_export(project: Project, *, force: bool = False) -> bool:
    """Return whether the export changed. A failure is reported, and keeps the previous export."""
    record_directory = projects.get_record_directory(project)
    # Without that directory, plain `docker compose up` started the box, and mounted nothing.
    if not (record_directory / "host").is_dir():
        return False
    inputs_path = record_directory / _INPUTS_NAME
    if not force and _are_inputs_unchanged(inputs_path):
        return False
    from clide.host.cli.imports import store

    try:
        return store.update_export(project, inputs_path)
    except (ClideError, OSError) as error:
        console.print_message(f"Your settings are not imported: {console.describe_error(error)}")
    except (ValueError, RecursionError) as error:  # Such as a NUL or a surrogate in a path.
        console.print_message(
            f"Your settings are not imported: {type(error).__name__}. Set CLIDE_IMPORT=!PATH"
            " to skip the file that changed last."
        )
    return False


def compute_selection_digest(path: str, patterns: list[str]) -> str:
    """Return a digest of the values at the dotted `patterns` in the JSON file at `path`."""
    from hashlib import sha256

    try:
        document = json.loads(Path(path).read_bytes()) if os.path.isfile(path) else {}
    except (OSError, ValueError, RecursionError):
        return ""
    selection = []
    for pattern in patterns:
        matches = {"": document}
        for part in pattern.split("."):
            matches = {
                f"{parent}.{key}": value
                for parent, table in matches.items()
                if isinstance(table, dict)
                for key, value in table.items()
                if value and fnmatchcase(key, part)
            }
        selection.append(matches)
    return sha256(json.dumps(selection).encode()).hexdigest()


def _are_inputs_unchanged(inputs_path: Path) -> bool:
    def has_same_selection(path: str) -> bool:
        patterns, digest = inputs["state_files"].get(path, ([], ""))
        return bool(digest) and compute_selection_digest(path, patterns) == digest

    try:
        inputs: dict[str, Any] = marshal.loads(inputs_path.read_bytes())
        return all(
            os.environ.get(name) == value for name, value in inputs["variables"].items()
        ) and all(
            get_path_version(path) == version or has_same_selection(path)
            for path, version in inputs["paths"].items()
        )
    except (OSError, EOFError, ValueError, TypeError, KeyError):
        return False
