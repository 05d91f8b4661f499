"""A project's `checkpoints` container, which also serves while the box is stopped."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from clide.host.cli import box, rpc
from clide.host.cli.projects import Project
from clide.ipc import checkpoints, health
from clide.ipc.protocol import NoResponseError, ProgressCallback, Request, Result
from clide.runtime import paths
from clide.util.errors import NotFoundError

SERVICE = "checkpoints"
_START_TIMEOUT_SECONDS = 10


class Sidecar(NamedTuple):
    container: str
    version_label: str

    def send_request(
        self,
        socket_path: Path,
        request: Request[Result],
        on_progress: ProgressCallback | None = None,
    ) -> Result:
        rpc.require_same_version(self.version_label)
        command = rpc.build_pump_command(self.container, socket_path)
        return rpc.send_request(command, request, checkpoints.NO_RESPONSE_MESSAGE, on_progress)


def find_sidecar(project: Project) -> Sidecar | None:
    containers = box.list_service_containers(project, SERVICE)
    return Sidecar(containers[0].id, containers[0].version_label) if containers else None


@contextmanager
def ensure_running(project: Project) -> Iterator[Sidecar]:
    """If the container is stopped, run it for the duration of the block."""
    if sidecar := find_sidecar(project):
        yield sidecar
        return
    from clide.host.cli.compose import Compose  # Lazy, so that `clide status` skips it.

    compose = Compose(project)
    compose.check_output("up", "--detach", "--no-build", SERVICE)
    try:
        if not (started := find_sidecar(project)):
            raise NoResponseError(checkpoints.NO_RESPONSE_MESSAGE)
        _wait_until_ready(started)
        yield started
    finally:
        if not box.find_box(project):
            compose.check_output("rm", "--stop", "--force", SERVICE)


def _wait_until_ready(sidecar: Sidecar) -> None:
    deadline = time.monotonic() + _START_TIMEOUT_SECONDS
    while True:
        try:
            sidecar.send_request(paths.CHECKPOINTS_SOCKET, health.GET_HEALTH())
            return
        except NoResponseError:
            if time.monotonic() > deadline:
                raise NotFoundError(
                    "No box has run on this project directory. Run `clide up`."
                ) from None
