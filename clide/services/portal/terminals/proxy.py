"""Forwards a terminal's messages, and nothing else, between a browser and ttyd."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from typing import Annotated

import msgspec
from starlette.websockets import WebSocket, WebSocketDisconnect

from clide.ipc import terminal as protocol
from clide.services.portal.terminals.ttyd_client import TtydUnavailableError
from clide.services.portal.terminals.ttyd_protocol import (
    DATA_PREFIX,
    SEND_TIMEOUT_SECONDS,
    START_PREFIX,
    TerminalSize,
    TtydConnection,
)
from clide.util.errors import LimitExceededError

# Each client costs one process in the box.
MAX_CLIENT_COUNT = 32


@dataclass(frozen=True, eq=False)
class TerminalClient:
    is_read_only: bool
    disconnect_event: asyncio.Event = field(default_factory=asyncio.Event)


class ClientGroup:
    """The clients that are connected to one terminal."""

    def __init__(self) -> None:
        self._clients: set[TerminalClient] = set()

    @contextmanager
    def register_client(self, *, is_read_only: bool) -> Iterator[TerminalClient]:
        # Counted separately, so that read-only clients cannot lock the owner out.
        if sum(client.is_read_only == is_read_only for client in self._clients) >= MAX_CLIENT_COUNT:
            raise LimitExceededError(
                f"The terminal is open in {MAX_CLIENT_COUNT} pages. Close one of them."
            )
        client = TerminalClient(is_read_only)
        self._clients.add(client)
        try:
            yield client
        finally:
            self._clients.remove(client)

    def disconnect_clients(self, *, only_read_only: bool) -> None:
        for client in self._clients:
            if client.is_read_only or not only_read_only:
                client.disconnect_event.set()


# ttyd 1.7.7 accepts these two commands but keeps sending, so the proxy implements them.
PAUSE = b"2"
RESUME = b"3"
# A page cannot send a WebSocket ping frame. This message is echoed instead.
PING = b"4"
# Both request a snapshot, which replaces any output that the box has not sent yet.
_SNAPSHOT_LINE_COUNTS = {b"6": protocol.HISTORY_LINE_COUNT, b"8": protocol.RECENT_LINE_COUNT}
# After a read of this size more is likely to follow, in frames of 4 KiB. A short delay lets one
# read take many. After a larger read, ttyd's socket would fill during the delay.
_BURST_BYTES = range(2000, 100_000)
_COALESCE_SECONDS = 0.001
_FULL_RESET = b"\x1bc"
# Limits the load from a ttyd that detaches every connection.
_REATTACH_DELAY_SECONDS = 0.01

_CONNECTION_ERRORS = (
    *(OSError, WebSocketDisconnect, TtydUnavailableError, msgspec.DecodeError, UnicodeError),
    RuntimeError,  # From uvicorn if it has already closed, as after a message that is too long.
)

Count = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]
Color = Annotated[str, msgspec.Meta(pattern=r"^#(?:[0-9A-Fa-f]{3}){1,2}\Z")]


class Viewport(TerminalSize, frozen=True):
    visible: bool = False
    foreground: Color | msgspec.UnsetType = msgspec.UNSET
    background: Color | msgspec.UnsetType = msgspec.UNSET


class SnapshotStart(msgspec.Struct):
    omitted_lines: Count


class Window(msgspec.Struct):
    index: Count
    name: Annotated[str, msgspec.Meta(max_length=40)]
    active: bool


WindowList = Annotated[list[Window], msgspec.Meta(max_length=100)]


class TerminalProxy:
    """`reconnect` opens a new connection to ttyd, for when the session shows another window."""

    def __init__(
        self,
        browser: WebSocket,
        client: TerminalClient,
        connection: TtydConnection,
        reconnect: Callable[[], Awaitable[TtydConnection]],
    ) -> None:
        self.shell_ended = False
        self._browser, self._client = browser, client
        self._connection, self._reconnect = connection, reconnect
        self._size = TerminalSize()
        self._viewport = Viewport()
        # Sent on attach. A read-only client has none.
        self._size_frame = b""
        # A client that sends a viewport also receives sizes, windows and the bounds of snapshots.
        self._has_scrollback = False
        self._can_request_snapshot = False
        self._started, self._attached, self._unpaused = (asyncio.Event() for _ in range(3))
        self._unpaused.set()
        if client.is_read_only:
            self._started.set()

    async def run(self) -> None:
        await run_until_first_completes(
            self._client.disconnect_event.wait, self._forward_input, self._follow_session
        )

    async def _forward_input(self) -> None:
        async for message in receive_messages(self._browser):
            if message == PING:
                await self._browser.send_bytes(PING)
            elif message == PAUSE:
                self._unpaused.clear()
            elif message == RESUME:
                self._unpaused.set()
            elif message in _SNAPSHOT_LINE_COUNTS and self._can_request_snapshot:
                self._can_request_snapshot = False
                await self._send_frames(_encode_snapshot_request(_SNAPSHOT_LINE_COUNTS[message]))
            elif message.startswith(protocol.VIEWPORT) and not self._has_scrollback:
                self._has_scrollback = True
                if self._attached.is_set():
                    await self._send_frames(self._encode_first_request())
                await self._forward_owner_message(message)
            else:
                await self._forward_owner_message(message)

    async def _forward_owner_message(self, message: bytes) -> None:
        if self._client.is_read_only:
            return
        command, payload = message[:1], message[1:]
        if command == protocol.DATA:
            await self._send_frames(*protocol.encode_data_frames(payload))
        elif command == protocol.VIEWPORT:
            self._viewport = msgspec.json.decode(payload, type=Viewport)
            await self._send_size(command, self._viewport)
        elif command in (protocol.SIZE, START_PREFIX):
            await self._send_size(protocol.SIZE, TerminalSize.from_message(message))
        elif command == protocol.SELECT_WINDOW:
            await self._select_window(_validate_json(payload, Count))

    async def _select_window(self, index: bytes) -> None:
        """`clide-pty` answers by detaching, so later input waits for the selected window."""
        await self._wait_until_attached()
        self._attached.clear()
        self._unpaused.set()  # A RESUME behind the waiting input would never be read.
        frame = protocol.encode_frame(protocol.SELECT_WINDOW, index)
        await self._connection.send_message(DATA_PREFIX + frame)

    async def _send_size(self, command: bytes, size: TerminalSize) -> None:
        self._size = TerminalSize(size.columns, size.rows)
        self._size_frame = protocol.encode_frame(command, msgspec.json.encode(size))
        self._started.set()
        if self._attached.is_set():
            await self._send_frames(self._size_frame)

    async def _send_frames(self, *frames: bytes) -> None:
        for frame in frames:
            await self._wait_until_attached()
            await self._connection.send_message(DATA_PREFIX + frame)

    async def _wait_until_attached(self) -> None:
        """Until `clide-pty` has attached, ttyd's tty would echo and edit the frames."""
        if not self._attached.is_set():
            self._started.set()
            async with asyncio.timeout(SEND_TIMEOUT_SECONDS):
                await self._attached.wait()

    async def _follow_session(self) -> None:
        await self._started.wait()
        while True:
            with closing(self._connection):
                await self._connection.send_message(self._size.to_start_message())
                await self._forward_output()
            if self.shell_ended:
                return
            if self._size_frame:
                # Every client changes windows at once, so the first must not count as alone.
                changes = msgspec.structs.asdict(self._size) | {"visible": False}
                viewport = msgspec.json.encode(msgspec.structs.replace(self._viewport, **changes))
                self._size_frame = protocol.encode_frame(protocol.VIEWPORT, viewport)
            await asyncio.sleep(_REATTACH_DELAY_SECONDS)
            self._connection = await self._reconnect()

    async def _forward_output(self) -> None:
        """Return when `clide-pty` detaches this client, or the session has ended."""
        decoder = protocol.FrameDecoder()
        while True:
            data = await self._connection.receive_output()
            for message in decoder.decode_messages(data):
                if message == protocol.ATTACHED:
                    await self._handle_attach()
                elif message in (protocol.DETACHED, protocol.SESSION_ENDED):
                    self.shell_ended = message == protocol.SESSION_ENDED
                    self._attached.clear()
                    return
                elif browser_message := self._convert_message(message):
                    await self._unpaused.wait()
                    await self._browser.send_bytes(browser_message)
            if len(data) in _BURST_BYTES:
                await asyncio.sleep(_COALESCE_SECONDS)

    async def _handle_attach(self) -> None:
        frames = self._size_frame + self._encode_first_request()
        # Waiting input is sent only after this task yields, and so after `frames`.
        self._attached.set()
        await self._connection.send_message(DATA_PREFIX + frames)

    def _encode_first_request(self) -> bytes:
        return _encode_snapshot_request(protocol.RECENT_LINE_COUNT if self._has_scrollback else 0)

    def _convert_message(self, message: bytes) -> bytes | None:
        """Return what the browser gets for an untrusted `message`."""
        command = message[:1]
        if command == protocol.DATA:
            return message
        if command == protocol.SIZE and (self._has_scrollback or self._client.is_read_only):
            return command + _validate_json(message[1:], TerminalSize)
        if not self._has_scrollback:
            return protocol.DATA + _FULL_RESET if command == protocol.SNAPSHOT_START else None
        if command == protocol.SNAPSHOT_START:
            self._can_request_snapshot = True
            return command + _validate_json(message[1:], SnapshotStart)
        if command == protocol.WINDOWS:
            return command + _validate_json(message[1:], WindowList)
        return command if command == protocol.SNAPSHOT_END else None


def _encode_snapshot_request(history_line_count: int) -> bytes:
    return protocol.encode_frame(protocol.REQUEST_SNAPSHOT, b"%d" % history_line_count)


def _validate_json(payload: bytes, schema: object) -> bytes:
    return msgspec.json.encode(msgspec.json.decode(payload, type=schema))


async def receive_messages(browser: WebSocket) -> AsyncIterator[bytes]:
    while (event := await browser.receive())["type"] == "websocket.receive":
        yield event.get("bytes") or (event.get("text") or "").encode()


async def run_until_first_completes(*jobs: Callable[[], Awaitable[object]]) -> None:
    async def run_job(job: Callable[[], Awaitable[object]]) -> None:
        with suppress(*_CONNECTION_ERRORS):
            await job()

    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(run_job(job)) for job in jobs]
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        for task in tasks:
            task.cancel()


async def close_websocket(browser: WebSocket) -> None:
    with suppress(*_CONNECTION_ERRORS):
        await browser.close()
