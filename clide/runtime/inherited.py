"""Descriptors that root opens at boot and the supervisor hands to a service.

A listener that outlives its service cannot be taken over by the agent during a restart,
and no service has to wait for another to start.
"""

import os
import socket

NAMES_VARIABLE = "CLIDE_DESCRIPTORS"
FIRST_FD = 3
AUDIT_PIPE_BYTES = 1 << 20


def get_descriptors() -> dict[str, int]:
    """Map the name of each inherited descriptor to its number."""
    return {name: fd for fd, name in enumerate(os.environ[NAMES_VARIABLE].split(), FIRST_FD)}


def take_sockets(prefix: str) -> dict[str, socket.socket]:
    """Take the inherited sockets whose names start with `prefix`."""
    return {
        name: socket.socket(fileno=fd)
        for name, fd in get_descriptors().items()
        if name.startswith(prefix)
    }
