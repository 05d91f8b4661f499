"""Selects the project that a command applies to.

No file in the current directory is read for that, because an agent may have written it.
"""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from clide.util.atomic_files import get_process_temp_name, write_atomically
from clide.util.errors import (
    InvalidInputError,
    NotFoundError,
    PermissionDeniedError,
    StorageError,
    quote_text,
)

ENV_FILE_VARIABLE = "CLIDE_ENV_FILE"
RECORD_FILENAME = "project.json"
_RECORD_VERSION = 1


class Project(NamedTuple):
    """A directory with a .env and the Compose files: a checkout, or one that clide manages."""

    directory: Path

    @property
    def env_file(self) -> Path:
        return self.directory / ".env"

    @property
    def is_managed(self) -> bool:
        return self.directory.parent == get_projects_directory()


class ProjectRecord(NamedTuple):
    name: str
    project: Project
    workspace: Path
    # The directories of CLIDE_MOUNTS, and whether each is writable.
    mounts: Mapping[Path, bool] = {}

    @property
    def writable_directories(self) -> list[Path]:
        return [self.workspace, *(path for path, is_writable in self.mounts.items() if is_writable)]


def get_config_home() -> Path:
    base = os.environ.get("XDG_CONFIG_HOME", "")
    return Path(base) if os.path.isabs(base) else Path.home() / ".config"


def get_config_directory() -> Path:
    return (get_config_home() / "clide").resolve()


def get_projects_directory() -> Path:
    return get_config_directory() / "projects"


def get_shared_keys_path() -> Path:
    return get_config_directory() / "shared" / "keys.env"


def create_private_directory(directory: Path) -> Path:
    get_config_directory().mkdir(0o700, parents=True, exist_ok=True)
    directory.mkdir(0o700, parents=True, exist_ok=True)
    return directory


def get_selected_project() -> Project:
    if project := get_explicit_project() or find_enclosing_project(get_current_directory()):
        return project
    raise NotFoundError(
        "No box exists for this directory. Start one with `clide up`, or see `clide ls`."
    )


def get_explicit_project() -> Project | None:
    if not (env_file_path := os.environ.get(ENV_FILE_VARIABLE)):
        return None
    project = Project(Path(env_file_path).parent.resolve())
    if Path(env_file_path).name != ".env" or not (project.directory / "compose.yaml").is_file():
        raise InvalidInputError(
            f"{quote_text(env_file_path, 200)} is not a .env file next to clide's compose.yaml."
            f" Correct --env-file or {ENV_FILE_VARIABLE}."
        )
    return project


def get_current_directory() -> Path:
    """Raise if the path to it traverses a symlink that an agent may have created."""
    logical_path = Path(os.environ.get("PWD", ""))
    if logical_path.is_absolute() and logical_path.resolve() == Path.cwd():
        require_no_symlink_escape(logical_path)
    return Path.cwd()


def require_no_symlink_escape(path: Path) -> None:
    real_path = path.resolve()
    if real_path == path:
        return
    traversed_directories = {parent.resolve() for parent in path.parents}
    for directory in (item for record in list_records() for item in record.writable_directories):
        if directory in traversed_directories and not real_path.is_relative_to(directory):
            raise PermissionDeniedError(
                f"A symlink in a workspace points to {quote_text(str(real_path), 200)}, and the"
                " agent may have created it. To use that directory, change to its real path."
            )


def find_enclosing_project(directory: Path) -> Project | None:
    records = list_records()
    for candidate in (directory, *directory.parents):
        for record in records:
            if candidate in (record.workspace, record.project.directory):
                return record.project
    return None


def get_workspace(project: Project) -> Path | None:
    return next((record.workspace for record in list_records() if record.project == project), None)


def list_records() -> list[ProjectRecord]:
    """Return the most recently started project first. Omit checkouts that were deleted."""
    files = sorted(
        get_projects_directory().glob(f"*/{RECORD_FILENAME}"), key=os.path.getmtime, reverse=True
    )
    return [record for record in map(_read_record, files) if record.project.directory.is_dir()]


def save_record(
    project: Project, workspace: Path, mounts: Mapping[str, bool] | None = None
) -> None:
    fields = {"version": _RECORD_VERSION, "workspace": str(workspace)}
    if mounts:
        fields["mounts"] = mounts
    if not project.is_managed:
        fields["checkout"] = str(project.directory)
    path = create_private_directory(get_record_directory(project)) / RECORD_FILENAME
    write_atomically(path, json.dumps(fields).encode(), temp_name=get_process_temp_name())


def get_record_directory(project: Project) -> Path:
    if project.is_managed:
        return project.directory
    from hashlib import sha256

    return get_projects_directory() / f"checkout-{sha256(bytes(project.directory)).hexdigest()[:8]}"


def _read_record(file: Path) -> ProjectRecord:
    try:
        fields = json.loads(file.read_bytes())
        if fields["version"] == _RECORD_VERSION:
            project = Project(Path(fields.get("checkout", file.parent)))
            mounts = {Path(path): flag for path, flag in dict(fields.get("mounts", ())).items()}
            return ProjectRecord(file.parent.name, project, Path(fields["workspace"]), mounts)
    except (ValueError, KeyError, TypeError):
        pass
    raise StorageError(
        f"{quote_text(str(file), 200)} is corrupt, or from a newer clide. Upgrade clide, or delete"
        " that file and run `clide --env-file FILE up` with the project's .env."
    )
