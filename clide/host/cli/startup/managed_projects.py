"""Projects whose settings clide stores in the user's configuration directory."""

import json
import re
import secrets
import socket
from pathlib import Path

from clide.host.cli import env_file, projects
from clide.host.cli.compose import MANAGED_OVERLAY
from clide.host.cli.file_update import update_file
from clide.host.cli.projects import Project
from clide.host.cli.startup import initial_settings, source_tree, workspace
from clide.runtime import paths
from clide.util import locks
from clide.util.errors import LimitExceededError

# 7681 is reserved for a checkout, as its default.
_PORTS = range(7682, 8000)


def find_or_create_project(path: Path) -> Project:
    """Return the project whose workspace is exactly `path`, creating it if necessary."""
    directory = workspace.validate_workspace(path, projects.get_config_directory())
    settings = env_file.set_values(
        initial_settings.build_initial_content(), {"PROJECT_DIR": directory.as_posix()}
    )
    with locks.acquire_lock(projects.create_private_directory(projects.get_projects_directory())):
        for record in projects.list_records():
            if record.workspace == directory:
                return record.project
        settings = env_file.set_values(settings, {"TTYD_PORT": f"127.0.0.1:{_find_free_port()}"})
        project = Project(
            projects.create_private_directory(
                projects.get_projects_directory() / _generate_name(directory)
            )
        )
        update_file(project.env_file, lambda _: settings)
        write_compose_files(project)
        projects.save_record(project, directory)
    return project


def write_compose_files(project: Project) -> None:
    for file in source_tree.ROOT.glob("compose*.yaml"):
        if file.name != "compose.override.yaml":
            _write_generated_file(project.directory / file.name, file.read_text("utf-8"))
    shared_keys_mount = {
        "type": "bind",
        "source": str(
            projects.create_private_directory(projects.get_shared_keys_path().parent)
        ).replace("$", "$$"),
        "target": paths.SHARED_KEYS.parent.as_posix(),
        "read_only": True,
    }
    # Separate tags, because each project selects its own agents and packages.
    services = {
        "web": {"image": f"clide:{project.directory.name}", "volumes": [shared_keys_mount]},
        "checkpoints": {"image": f"clide:{project.directory.name}"},
        "caddy": {"image": f"clide-caddy:{project.directory.name}"},
    }
    overlay = json.dumps({"services": services}, indent=2, ensure_ascii=False)
    _write_generated_file(project.directory / MANAGED_OVERLAY, overlay + "\n")


def _write_generated_file(file: Path, text: str) -> None:
    text = "# `clide up` rewrites this file. Put your changes in compose.override.yaml.\n" + text
    if not file.exists() or file.read_text("utf-8") != text:
        file.write_text(text, "utf-8")


def _generate_name(directory: Path) -> str:
    name_parts = re.findall(r"[a-z0-9]+", directory.name.lower()[:30])
    return "-".join([*name_parts, secrets.token_hex(3)])


def _find_free_port() -> int:
    """A stopped project keeps its port."""
    reserved_ports = {
        line.value.rpartition(":")[2]
        for record in projects.list_records()
        for line in env_file.parse_assignments(env_file.read_content(record.project.env_file))
        if line.name == "TTYD_PORT"
    }
    for port in _PORTS:
        if str(port) not in reserved_ports and _can_listen(port):
            return port
    raise LimitExceededError(f"No port from {_PORTS[0]} to {_PORTS[-1]} is free. See `clide ls`.")


def _can_listen(port: int) -> bool:
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        return False
    return True
