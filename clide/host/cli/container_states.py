"""The state of each of a box's containers, for `clide status` and `clide ls`."""

from collections.abc import Iterable
from typing import NamedTuple

from clide.host.cli import process
from clide.ipc.protocol import VERSION_LABEL

SERVICES = ("web", "checkpoints", "caddy")
RUNNING = "running"
_LABEL_PREFIX = "com.docker.compose"
_STATE_NAMES = {"created": "not started", "exited": "stopped"}


class Container(NamedTuple):
    id: str
    state: str
    # The engine's summary, which includes the health.
    status: str
    version_label: str
    service: str
    project_name: str
    project_directory: str


def list_containers() -> list[Container]:
    """List the containers of every Compose project, including stopped ones."""
    labels = [f"{_LABEL_PREFIX}.{name}" for name in ("service", "project", "project.working_dir")]
    columns = [
        ".ID",
        ".State",
        ".Status",
        *(f'.Label "{label}"' for label in (VERSION_LABEL, *labels)),
    ]
    template = "|".join(f"{{{{{column}}}}}" for column in columns)
    output = process.check_output(
        [
            "docker",
            "ps",
            "--all",
            f"--filter=label={_LABEL_PREFIX}.oneoff=False",
            f"--format={template}",
        ],
        "No response from Docker (run `clide doctor`)",
    )
    rows = (line.split("|", len(columns) - 1) for line in output.splitlines())
    return [Container(*row) for row in rows if len(row) == len(columns)]


def get_service_states(containers: Iterable[Container]) -> dict[str, str]:
    """Map each of SERVICES to its state name. `containers` must belong to one project."""
    states = dict.fromkeys(SERVICES, "missing")
    # A running container takes precedence over one that Compose is replacing.
    for container in sorted(containers, key=lambda container: container.state == RUNNING):
        if container.service in states:
            states[container.service] = _get_state_name(container)
    return states


def describe_problems(states: dict[str, str]) -> list[str]:
    return [f"{service} {state}" for service, state in states.items() if state != RUNNING]


def _get_state_name(container: Container) -> str:
    if container.state != RUNNING:
        return _STATE_NAMES.get(container.state, container.state)
    if "unhealthy" in container.status:
        return "unhealthy"
    # Caddy serves long before its first health check.
    return "starting" if container.service == "web" and "starting" in container.status else RUNNING
