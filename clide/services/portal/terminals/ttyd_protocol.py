"""ttyd's WebSocket protocol. Of the messages from ttyd, only terminal output is used."""

import asyncio
import socket
from typing import Annotated

import msgspec
from websockets.client import ClientProtocol
from websockets.exceptions import InvalidState
from websockets.frames import Frame, Opcode
from websockets.protocol import State
from websockets.typing import Subprotocol
from websockets.uri import parse_uri

START_PREFIX = b"{"
RESIZE_PREFIX = b"1"

CellCount = Annotated[int, msgspec.Meta(ge=1, le=2000)]


class TerminalSize(msgspec.Struct, frozen=True):
    columns: CellCount = 80
    rows: CellCount = 24

    @classmethod
    def from_message(cls, message: bytes) -> "TerminalSize":
        return msgspec.json.decode(message.removeprefix(RESIZE_PREFIX), type=cls)

    def to_start_message(self) -> bytes:
        return msgspec.json.encode(self)


SUBPROTOCOL = Subprotocol("tty")
# Every message starts with a command byte. This one marks both input and output.
DATA_PREFIX = b"0"
MAX_MESSAGE_BYTES = 1024 * 1024
READ_BYTES = 256 * 1024
# While a send is blocked, the proxy cannot detect that the browser has disconnected.
SEND_TIMEOUT_SECONDS = 30
PONG_TIMEOUT_SECONDS = 2


class TtydConnection:
    """Uses the sans-I/O protocol, so that all frames of one read become one message.

    A broken connection raises OSError or its subclass TimeoutError.
    """

    def __init__(self, connection: socket.socket, url: str) -> None:
        self._socket = connection
        self._loop = asyncio.get_running_loop()
        self._protocol = ClientProtocol(
            parse_uri(url), subprotocols=[SUBPROTOCOL], max_size=MAX_MESSAGE_BYTES
        )
        self._send_lock = asyncio.Lock()
        self._in_output = False
        self._output: list[bytes | bytearray | memoryview] = []

    async def perform_handshake(self) -> None:
        self._protocol.send_request(self._protocol.connect())
        await self._flush_writes()
        while self._protocol.state is State.CONNECTING:
            await self._read_frames()

    def close(self) -> None:
        self._socket.close()

    async def send_message(self, message: bytes) -> None:
        async with asyncio.timeout(SEND_TIMEOUT_SECONDS), self._send_lock:
            try:
                self._protocol.send_binary(message)
            except InvalidState:
                raise ConnectionError from None
            await self._flush_writes()

    async def receive_output(self) -> bytes:
        """Wait for output, and return all that is buffered."""
        while not (output := b"".join(self._output)):
            self._output.clear()
            await self._read_frames()
        self._output.clear()
        return output

    async def _read_frames(self) -> None:
        protocol = self._protocol
        if protocol.close_expected() or protocol.handshake_exc or protocol.parser_exc:
            raise ConnectionError
        if not (data := await self._loop.sock_recv(self._socket, READ_BYTES)):
            raise ConnectionError
        await asyncio.sleep(0)  # A flood must not starve the event loop.
        protocol.receive_data(data)
        frames = [event for event in protocol.events_received() if isinstance(event, Frame)]
        for frame in frames:
            self._buffer_output(frame)
        if any(frame.opcode is Opcode.PING for frame in frames):
            # Otherwise pongs would fill memory if the server pings and never reads.
            async with asyncio.timeout(PONG_TIMEOUT_SECONDS), self._send_lock:
                await self._flush_writes()

    def _buffer_output(self, frame: Frame) -> None:
        if frame.opcode in (Opcode.BINARY, Opcode.TEXT):
            self._in_output = frame.data[:1] == DATA_PREFIX
            if self._in_output:
                self._output.append(memoryview(frame.data)[1:])
        elif frame.opcode is Opcode.CONT and self._in_output:
            self._output.append(frame.data)

    async def _flush_writes(self) -> None:
        await self._loop.sock_sendall(self._socket, b"".join(self._protocol.data_to_send()))
