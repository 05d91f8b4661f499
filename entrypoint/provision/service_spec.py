"""What a service declares, and how root prepares it. The declarations are in `services`."""

from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Literal, NamedTuple

from clide.runtime import inherited
from entrypoint.common import files
from entrypoint.common.listeners import Descriptors, Feature, SocketSpec
from entrypoint.provision.probes import Probe


class DirectorySpec(NamedTuple):
    path: Path
    mode: int = 0o755
    # None is the agent's uid, which is known only at boot.
    owner: int | None = 0
    group: int = 0


class ServiceSpec(NamedTuple):
    # Shown by `clide status`.
    name: str
    # None is the agent's uid.
    uid: int | None
    # A command line. In the `checkpoints` container, a module with a function `run_service`.
    command: str
    sockets: tuple[SocketSpec, ...] = ()
    directories: tuple[DirectorySpec, ...] = ()
    # Without one, the watchdog reports only a crash loop.
    probe: Probe | None = None
    # The service runs only in a box with this feature.
    feature: Feature | None = None
    # The end of the audit pipe that it gets.
    audit_pipe: Literal["audit-read", "audit-write"] | None = "audit-write"
    # False if the agent can write to its output, and could thereby forge the box's log.
    has_trusted_output: bool = True
    # Started by a client at one of its sockets. See `clide.runtime.on_demand`.
    is_on_demand: bool = False
    # Another on-demand service that it will need, so that the two start concurrently.
    activates: str = ""

    def assign_descriptors(self, open_names: Iterable[str]) -> Descriptors:
        """Map each of its open descriptors to the number under which the process inherits it."""
        own_names = {self.audit_pipe, *(spec.name for spec in self.sockets)}
        names = (name for name in open_names if name in own_names)
        return {name: fd for fd, name in enumerate(names, inherited.FIRST_FD)}


def select_enabled_services(
    services: Iterable[ServiceSpec], features: Collection[Feature]
) -> list[ServiceSpec]:
    return [service for service in services if service.feature in (None, *features)]


def open_sockets(services: Iterable[ServiceSpec], features: Collection[Feature]) -> Descriptors:
    return {
        spec.name: fd
        for service in services
        for spec in service.sockets
        if spec.feature in (None, *features) and (fd := spec.open_listener()) is not None
    }


def create_directories(services: Iterable[ServiceSpec], agent_uid: int) -> None:
    for service in services:
        for path, mode, owner, group in service.directories:
            files.make_directory(
                path, mode, owner=agent_uid if owner is None else owner, group=group
            )
