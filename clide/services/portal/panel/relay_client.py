"""The panel's read-only relay client. A joined relay is untrusted, so every read is bounded."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote

import h11
import msgspec
from msgspec import Struct

from clide.util.errors import ServiceUnavailableError

TIMEOUT_SECONDS = 10
MAX_CHANNEL_COUNT = 200
MAX_MESSAGE_COUNT = 10
MAX_NAME_LENGTH = 256
MAX_TEXT_LENGTH = 2000
# Ten messages of the largest size, with every byte escaped.
MAX_RESPONSE_BYTES = 9 << 20
_CHUNK_BYTES = 1 << 16
_UNREACHABLE_MESSAGE = "The relay cannot be reached."
_INVALID_RESPONSE_MESSAGE = "The relay's response cannot be read."

SchemaT = TypeVar("SchemaT")


class RelayClientError(ServiceUnavailableError):
    """Its message contains no text from the relay."""


class Channel(Struct):
    name: str
    messages: int
    last_sender: str | None = None
    last_timestamp: str | None = None


class Message(Struct):
    """`more` is the number of characters truncated from `text`."""

    seq: int
    sender: str
    timestamp: str
    text: str
    more: int


class _RawMessage(Struct):
    seq: int
    sender: str
    timestamp: str
    content: Any = None
    message: Any = None


class _ChannelList(Struct):
    channels: list[Channel]


class _MessageList(Struct):
    messages: list[_RawMessage]


async def fetch_channels(socket_path: Path) -> tuple[list[Channel], int]:
    """Return the most recently written channels, and the total number of channels."""
    all_channels = (await _fetch_json(socket_path, "channels", _ChannelList)).channels
    all_channels.sort(key=lambda channel: channel.last_timestamp or "", reverse=True)
    return [
        Channel(
            _truncate_name(channel.name),
            channel.messages,
            _truncate_name(channel.last_sender),
            _truncate_name(channel.last_timestamp),
        )
        for channel in all_channels[:MAX_CHANNEL_COUNT]
    ], len(all_channels)


async def fetch_messages(socket_path: Path, channel: str) -> list[Message]:
    """Return the latest messages, newest first."""
    path = f"channels/{quote(channel, safe='')}/messages?latest={MAX_MESSAGE_COUNT}"
    raw_messages = (await _fetch_json(socket_path, path, _MessageList)).messages
    raw_messages.sort(key=lambda received: received.seq, reverse=True)
    return [_build_preview(received) for received in raw_messages[:MAX_MESSAGE_COUNT]]


@asynccontextmanager
async def open_response(socket_path: Path, path: str) -> AsyncIterator[AsyncIterator[bytes]]:
    """Send a GET request. If the status is 200, yield an iterator over the body's chunks."""
    headers = [("Host", "localhost"), ("Connection", "close")]
    request = h11.Request(method="GET", target=f"/api/relay/{path}", headers=headers)
    http = h11.Connection(h11.CLIENT)
    try:
        reader, writer = await asyncio.open_unix_connection(socket_path)
        try:
            writer.write(http.send(request) + http.send(h11.EndOfMessage()))
            _require_success(await asyncio.wait_for(_read_event(http, reader), TIMEOUT_SECONDS))
            yield _read_body(http, reader)
        finally:
            writer.transport.abort()
    except (OSError, h11.RemoteProtocolError):
        raise RelayClientError(_UNREACHABLE_MESSAGE) from None


async def _fetch_json(socket_path: Path, path: str, schema: type[SchemaT]) -> SchemaT:
    received = bytearray()
    async with open_response(socket_path, path) as body, asyncio.timeout(TIMEOUT_SECONDS):
        async for chunk in body:
            received += chunk
            if len(received) > MAX_RESPONSE_BYTES:
                raise RelayClientError(_INVALID_RESPONSE_MESSAGE)
    try:
        return msgspec.json.decode(received, type=schema)
    except (ValueError, msgspec.DecodeError, RecursionError):
        raise RelayClientError(_INVALID_RESPONSE_MESSAGE) from None


async def _read_event(http: h11.Connection, reader: asyncio.StreamReader) -> object:
    while (event := http.next_event()) is h11.NEED_DATA:
        http.receive_data(await reader.read(_CHUNK_BYTES))
    return event


async def _read_body(http: h11.Connection, reader: asyncio.StreamReader) -> AsyncIterator[bytes]:
    while isinstance(event := await _read_event(http, reader), h11.Data):
        yield event.data


def _require_success(response: object) -> None:
    if not isinstance(response, h11.Response) or response.status_code in (502, 503, 504):
        raise RelayClientError(_UNREACHABLE_MESSAGE)
    if response.status_code in (401, 403):
        raise RelayClientError("The relay rejects this box's token. Set a new RELAY_TOKEN in .env.")
    if response.status_code != 200:
        raise RelayClientError(f"The relay responded with status {response.status_code}.")


def _build_preview(received: _RawMessage) -> Message:
    body = received.content if received.message is None else received.message
    try:
        text = body if isinstance(body, str) else msgspec.json.encode(body).decode()
    except RecursionError:
        raise RelayClientError(_INVALID_RESPONSE_MESSAGE) from None
    sender, timestamp = _truncate_name(received.sender), _truncate_name(received.timestamp)
    more = max(0, len(text) - MAX_TEXT_LENGTH)
    return Message(received.seq, sender, timestamp, text[:MAX_TEXT_LENGTH], more)


def _truncate_name(text: str | None) -> str:
    return (text or "")[:MAX_NAME_LENGTH]


# Several heartbeat intervals. Without it, new pages would share a broken connection.
STREAM_IDLE_TIMEOUT_SECONDS = 60


class SharedEventStream:
    """One event stream for all open pages, since a relay limits the streams per token."""

    def __init__(self, socket_path: Path) -> None:
        self.listeners: set[asyncio.Event] = set()
        self.ready = asyncio.Event()
        self.error_message: str | None = None
        self.has_ended = False
        self._read_task = asyncio.create_task(self._read_events(socket_path))

    def close(self) -> None:
        self.has_ended = True
        self._read_task.cancel()

    async def _read_events(self, socket_path: Path) -> None:
        try:
            async with open_response(socket_path, "events") as events:
                self.ready.set()
                with suppress(Exception):  # The next fetch reports the cause.
                    while (
                        await asyncio.wait_for(anext(events, None), STREAM_IDLE_TIMEOUT_SECONDS)
                        is not None
                    ):
                        self._notify_listeners()
                        await asyncio.sleep(0.01)  # Limits CPU use during a flood.
        except RelayClientError as error:
            self.error_message = str(error)
        finally:
            self.has_ended = True
            self.ready.set()
            self._notify_listeners()

    def _notify_listeners(self) -> None:
        for listener in self.listeners:
            listener.set()


_streams: dict[Path, SharedEventStream] = {}


@asynccontextmanager
async def subscribe_to_changes(
    socket_path: Path, changed: asyncio.Event
) -> AsyncIterator[SharedEventStream]:
    """Yield once the stream is open. `changed` is set on each event and when the stream ends."""
    stream = _streams.get(socket_path)
    if not stream or stream.has_ended:
        stream = _streams[socket_path] = SharedEventStream(socket_path)
    stream.listeners.add(changed)
    try:
        await stream.ready.wait()
        if stream.error_message:
            raise RelayClientError(stream.error_message)
        yield stream
    finally:
        stream.listeners.remove(changed)
        if not stream.listeners:
            stream.close()
