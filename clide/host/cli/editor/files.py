"""The editor's files. They control what the host runs, so no agent may be able to write them."""

from hashlib import sha256
from pathlib import Path

from clide.host.cli import projects
from clide.host.cli.editor import configuration
from clide.host.cli.projects import Project
from clide.util import locks
from clide.util.atomic_files import write_durably
from clide.util.errors import ConflictError, quote_text

_HEADER_PREFIX = "// Written by `clide devcontainer`, format 1. Do not edit. "


def get_editor_directory(project: Project) -> Path:
    return projects.get_record_directory(project) / "editor"


def write_configuration(project: Project, name: str, user: str) -> bool:
    """Return whether devcontainer.json changed."""
    body = configuration.format_json(
        configuration.build_devcontainer_config(project, name, user)
    ).encode()
    projects.create_private_directory(projects.get_record_directory(project))
    directory = projects.create_private_directory(get_editor_directory(project) / ".devcontainer")
    file = directory / "devcontainer.json"
    with locks.acquire_lock(directory):
        previous_body = _read_unmodified_body(file)
        compose = configuration.format_json(configuration.build_compose_model(name))
        write_durably(directory / configuration.COMPOSE_FILE, compose.encode())
        if previous_body != body:
            write_durably(file, _add_checksum_header(body))
    return previous_body != body


def ensure_vscode_data_directory() -> Path:
    """A VS Code profile with none of the user's sign-ins. Existing settings are not overwritten."""
    data_directory = projects.get_config_directory() / "vscode"
    settings = projects.create_private_directory(data_directory / "User") / "settings.json"
    with locks.acquire_lock(data_directory):
        if not settings.exists():
            write_durably(settings, configuration.format_json(configuration.HOST_SETTINGS).encode())
    return data_directory


def _add_checksum_header(body: bytes) -> bytes:
    return f"{_HEADER_PREFIX}{sha256(body).hexdigest()[:16]}\n".encode() + body


def _read_unmodified_body(file: Path) -> bytes | None:
    if not file.exists():
        return None
    content = file.read_bytes()
    body = content.partition(b"\n")[2]
    if content != _add_checksum_header(body):
        raise ConflictError(
            f"{quote_text(str(file), 200)} was modified after clide wrote it, so it is not"
            " overwritten. Move it away, and run `clide devcontainer`."
        )
    return body
