"""Connects to ttyd, which is untrusted: the agent can replace it or redirect its socket path."""

import asyncio
import base64
import re
import socket
import struct
from contextlib import ExitStack, closing
from urllib.parse import urlencode

from clide.services.portal.terminals.ttyd_protocol import DATA_PREFIX, TerminalSize, TtydConnection

RETRY_INTERVAL_SECONDS = 0.005
OPEN_TIMEOUT_SECONDS = 3
HEALTH_TIMEOUT_SECONDS = 1

_HEALTH_REQUEST = b"GET /token HTTP/1.1\r\nHost: ttyd\r\nConnection: close\r\n\r\n"
_HEALTHY_STATUS_LINE = b"HTTP/1.1 200"
_PEER_CREDENTIALS = struct.Struct("iII")  # pid, uid, gid


class TtydUnavailableError(Exception):
    """Its message is safe to log: it contains no data from the socket."""


class TtydClient:
    def __init__(self, path: str, uid: int) -> None:
        self._path = path
        self._uid = uid
        self._health_check: asyncio.Task[bool] | None = None

    async def open_connection(self, *arguments: str) -> TtydConnection:
        """ttyd runs `clide-terminal` with `arguments` once it receives a terminal size."""
        url = f"ws://ttyd/ws?{urlencode({'arg': arguments}, doseq=True)}"
        try:
            async with asyncio.timeout(OPEN_TIMEOUT_SECONDS):
                with ExitStack() as on_failure:
                    connection = TtydConnection(
                        on_failure.enter_context(await self._connect_socket()), url
                    )
                    await connection.perform_handshake()
                    on_failure.pop_all()
                    return connection
        except TtydUnavailableError:
            raise
        except Exception as error:  # A malicious handshake raises many types, which quote it.
            raise TtydUnavailableError(
                f"ttyd did not open a terminal ({type(error).__name__})"
            ) from error

    async def is_healthy(self) -> bool:
        """The health route is unauthenticated, so concurrent callers share one connection."""
        if self._health_check is None or self._health_check.done():
            self._health_check = asyncio.create_task(self._check_health())
        return await asyncio.shield(self._health_check)

    async def _check_health(self) -> bool:
        loop = asyncio.get_running_loop()
        try:
            async with asyncio.timeout(HEALTH_TIMEOUT_SECONDS):
                with await self._connect_socket() as connection:
                    await loop.sock_sendall(connection, _HEALTH_REQUEST)
                    return (await loop.sock_recv(connection, 4096)).startswith(_HEALTHY_STATUS_LINE)
        except (OSError, TtydUnavailableError):
            return False

    async def _connect_socket(self) -> socket.socket:
        """Retry while ttyd may be starting, then verify the peer's uid."""
        while (connection := _try_connecting(self._path)) is None:  # noqa: ASYNC110 - no event
            await asyncio.sleep(RETRY_INTERVAL_SECONDS)
        peer = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _PEER_CREDENTIALS.size)
        _, uid, _ = _PEER_CREDENTIALS.unpack(peer)
        if uid != self._uid:
            connection.close()
            raise TtydUnavailableError(f"{self._path} leads to a server of uid {uid}, not to ttyd")
        return connection


def _try_connecting(path: str) -> socket.socket | None:
    connection = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
    if connection.connect_ex(path) == 0:  # On a UNIX socket it is never "in progress".
        return connection
    connection.close()
    return None


COMMAND_TIMEOUT_SECONDS = 10
_RESULT_PATTERN = re.compile(rb"<(\d{1,9})>")
_MAX_RESULT_BYTES = 11


async def run_tmux_command(ttyd: TtydClient, command: str, session: str, text: str = "") -> int:
    """Run `command` through ttyd and `clide-terminal`, since the portal has no access to tmux.

    `text` is sent as base64 input, so that neither ttyd nor the pty interprets it.
    """
    with closing(await ttyd.open_connection(command, session)) as connection:
        try:
            async with asyncio.timeout(COMMAND_TIMEOUT_SECONDS):
                await connection.send_message(TerminalSize().to_start_message())
                await connection.send_message(DATA_PREFIX + base64.b64encode(text.encode()) + b"\n")
                output = b""
                while not (match := _RESULT_PATTERN.search(output)):
                    output = output[-_MAX_RESULT_BYTES:] + await connection.receive_output()
                return int(match[1])
        except OSError as error:
            raise TtydUnavailableError(f"No response from ttyd ({type(error).__name__})") from error
