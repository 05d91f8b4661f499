"""A project's running `web` container."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any, NamedTuple

from clide.host.cli import process, projects, rpc
from clide.host.cli.projects import Project
from clide.util import console
from clide.util.errors import (
    InvalidSettingsError,
    ServiceUnavailableError,
    build_error,
    escape_text,
)

_LABEL_PREFIX = "com.docker.compose"
_CONTAINER_TEMPLATE = "|".join(["{{.ID}}", rpc.VERSION_TEMPLATE, "{{.Status}}"])
_WORKING_DIRECTORY_TEMPLATE = '{{.Label "com.docker.compose.project.working_dir"}}'


class BoxUnresponsiveError(ServiceUnavailableError):
    """The box returned no response, not even an error."""


class Box(NamedTuple):
    project: Project
    container: str
    is_booting: bool = False
    version_label: str = ""

    def build_exec_command(self, *argv: str, user: str = "0", stdin: bool = False) -> list[str]:
        """Return the `docker exec` command line that runs `argv` in the box."""
        options = [f"--user={user}", *["--interactive"] * stdin]
        return ["docker", "exec", *options, self.container, *argv]

    def check_output(self, *argv: str, user: str = "0") -> str:
        return process.check_output(
            self.build_exec_command(*argv, user=user), f"{argv[0]} failed in the box"
        )

    def require_same_version(self) -> None:
        """Call before running `clide-helper` or `clide-rpc`, or parsing a policy or denials."""
        rpc.require_same_version(self.version_label)

    def run_helper(self, *arguments: str, user: str) -> Any:
        """Run `clide-helper`, and return the JSON that it prints."""
        self.require_same_version()
        return json.loads(self.check_output("clide-helper", *arguments, user=user))

    def build_rpc_command(
        self, socket_path: Path, user: str, timeout_seconds: int | None = None
    ) -> list[str]:
        self.require_same_version()
        return rpc.build_pump_command(self.container, socket_path, user, timeout_seconds)

    def run_control_command(self, *arguments: str, stdin: str = "") -> Any:
        command = self.build_exec_command("clide-control", *arguments, stdin=bool(stdin))
        result = process.capture_output(command, stdin=stdin)
        try:
            response = json.loads(result.stdout)
        except ValueError:
            cause = escape_text(_get_last_output_line(result))
            raise BoxUnresponsiveError(
                f"No response from the box ({cause}). Run `clide up`."
            ) from None
        if result.returncode:
            raise build_error(response.get("code", ""), escape_text(response["error"]))
        return response

    def sync_settings(self, env_content: bytes) -> Any:
        """Wait until the box enforces `env_content`, the content of .env, and return its status."""
        from hashlib import sha256

        status = self.run_control_command("sync", sha256(env_content).hexdigest())
        if error_message := status.get("problem"):
            console.print_message(escape_text(error_message))
        return status

    def wait_for_boot(self) -> None:
        if self.is_booting:
            process.capture_output(self.build_exec_command("clide-health"))


def require_running_box() -> Box:
    """Return the selected project's box."""
    if box := find_box(projects.get_selected_project()):
        return box
    raise ServiceUnavailableError("The box is not running. Start it with `clide up`.")


def find_box(project: Project) -> Box | None:
    if not (containers := list_service_containers(project, "web")):
        return None
    container_id, version_label, status = containers[0]
    return Box(project, container_id, "starting" in status, version_label)


class Container(NamedTuple):
    id: str
    version_label: str
    status: str


def list_service_containers(project: Project, service: str) -> list[Container]:
    """Compose starts slowly, so query its project name only if the directory is ambiguous."""
    containers = _query_containers(
        service, f"{_LABEL_PREFIX}.project.working_dir={project.directory}"
    )
    if len(containers) != 1 or "COMPOSE_PROJECT_NAME" in os.environ:
        from clide.host.cli.compose import Compose

        name_label = f"{_LABEL_PREFIX}.project={Compose(project).name}"
        containers = _query_containers(service, name_label)
        for directory in _query_containers(service, name_label, _WORKING_DIRECTORY_TEMPLATE):
            if os.path.realpath(directory) != str(project.directory) and os.path.isdir(directory):
                raise InvalidSettingsError(
                    f"The box in {escape_text(directory)} has the same Compose project name as"
                    " this one. Set a different COMPOSE_PROJECT_NAME in .env."
                )
    return [Container(*line.split("|", 2)) for line in containers]


def _query_containers(service: str, label: str, template: str = _CONTAINER_TEMPLATE) -> list[str]:
    labels = (label, f"{_LABEL_PREFIX}.service={service}", f"{_LABEL_PREFIX}.oneoff=False")
    return process.check_output(
        ["docker", "ps", f"--format={template}", *(f"--filter=label={label}" for label in labels)],
        "No response from Docker (run `clide doctor`)",
    ).splitlines()


def _get_last_output_line(result: subprocess.CompletedProcess[str]) -> str:
    return process.get_last_line(result.stderr or result.stdout)
