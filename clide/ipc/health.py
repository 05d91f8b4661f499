"""The method with which the watchdog probes a service."""

import socket
from collections.abc import Callable
from typing import TYPE_CHECKING, TypedDict

from clide.ipc import server
from clide.ipc.protocol import Handler, Limits, Method, NoParams

if TYPE_CHECKING:
    import asyncio


class Health(TypedDict):
    # A failure that a restart would not fix.
    problem: str | None


GET_HEALTH = Method("health", NoParams, Health)
ProblemGetter = Callable[[], str | None]


def build_handler(get_problem: ProblemGetter) -> Handler:
    return server.bind_handler(GET_HEALTH, lambda *_: Health(problem=get_problem()))


def accept_probe(listener: socket.socket, get_problem: ProblemGetter = lambda: None) -> None:
    """For a blocking service, once `listener` is readable. Only root can connect."""
    server.accept_request(listener, [build_handler(get_problem)], Limits())


async def start_probe_server(
    listener: socket.socket, get_problem: ProblemGetter = lambda: None
) -> "asyncio.Server":
    from clide.ipc import aio  # Blocking services do not import asyncio.

    async def get_health(*_: object) -> Health:
        return Health(problem=get_problem())

    return await aio.Server([aio.bind_handler(GET_HEALTH, get_health)], Limits()).start(listener)
