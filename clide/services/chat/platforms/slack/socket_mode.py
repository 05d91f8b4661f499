"""Maintains the Socket Mode connection. Slack requests a new one every few hours."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn

from slack_sdk.socket_mode.aiohttp import SocketModeClient

from clide.services.chat.platform import LoginRejectedError, PlatformError
from clide.services.chat.platforms.slack.web_api import UNREACHABLE_MESSAGE, WebApi

EnvelopeHandler = Callable[[dict[str, Any]], None]

PING_INTERVAL_SECONDS = 10.0
_CONNECT_TIMEOUT_SECONDS = 15
# Slack warns about ten seconds before it closes a connection, and may use it until then.
_OVERLAP_SECONDS = 30

log = logging.getLogger(__name__)
# slack-sdk logs a traceback for each failed attempt, including the ticket in the socket's URL.
_library_log = log.getChild("library")
_library_log.setLevel(logging.CRITICAL)


class _Connection(SocketModeClient):
    """One connection. slack-sdk would close it before opening the next, and lose events."""

    def __init__(self, url: str, on_envelope: EnvelopeHandler) -> None:
        super().__init__("", _library_log, ping_interval=PING_INTERVAL_SECONDS)
        self.wss_uri, self._on_envelope = url, on_envelope
        self.hello_received = asyncio.Event()
        self.disconnect_reason: asyncio.Future[str] = asyncio.get_running_loop().create_future()

    @property
    def is_open(self) -> bool:
        # aiohttp closes a connection whose ping is not answered.
        return self.current_session is not None and not self.current_session.closed

    async def connect_to_new_endpoint(self, force: bool = False) -> None:
        self._set_disconnect_reason("lost")

    async def run_message_listeners(self, message: dict[str, Any], raw_message: str) -> None:
        match message:
            case {"type": "hello"}:
                self.hello_received.set()
            case {"type": "disconnect"}:
                self._set_disconnect_reason(message.get("reason", "lost"))
            case {"envelope_id": envelope_id}:
                with suppress(ConnectionError):
                    await self.send_socket_mode_response({"envelope_id": envelope_id})
                try:
                    self._on_envelope(message)
                except Exception:
                    log.exception("Cannot parse an event from Slack.")

    def _set_disconnect_reason(self, reason: str) -> None:
        if not self.disconnect_reason.done():
            self.disconnect_reason.set_result(reason)


class SocketModeListener:
    def __init__(self, api: WebApi) -> None:
        self._api = api
        self._connections: list[_Connection] = []

    @property
    def is_open(self) -> bool:
        return any(
            connection.is_open and connection.hello_received.is_set()
            for connection in self._connections
        )

    async def receive_envelopes(self, on_envelope: EnvelopeHandler) -> NoReturn:
        close_tasks: set[asyncio.Task[None]] = set()
        try:
            while True:
                connection = await self._open_connection(on_envelope)
                reason = await connection.disconnect_reason
                if reason == "link_disabled":
                    raise LoginRejectedError(
                        "Socket Mode is off. Turn it on in the app's settings."
                    )
                if reason not in ("warning", "refresh_requested"):
                    raise PlatformError(UNREACHABLE_MESSAGE)
                close_tasks.add(task := asyncio.create_task(self._close_after_overlap(connection)))
                task.add_done_callback(close_tasks.discard)
        finally:
            for task in close_tasks:
                task.cancel()
            connections, self._connections = self._connections, []
            await asyncio.gather(*(connection.close() for connection in connections))  # type: ignore[no-untyped-call]

    async def _open_connection(self, on_envelope: EnvelopeHandler) -> _Connection:
        self._connections.append(
            connection := _Connection(await self._api.fetch_socket_url(), on_envelope)
        )
        try:
            # slack-sdk retries indefinitely.
            async with asyncio.timeout(_CONNECT_TIMEOUT_SECONDS):
                await connection.connect()  # type: ignore[no-untyped-call]
                await connection.hello_received.wait()
        except TimeoutError:
            raise PlatformError(UNREACHABLE_MESSAGE) from None
        return connection

    async def _close_after_overlap(self, connection: _Connection) -> None:
        await asyncio.sleep(_OVERLAP_SECONDS)
        await connection.close()  # type: ignore[no-untyped-call]
        self._connections.remove(connection)
