"""Streams the relay's channels, and the latest messages of the selected one, to a page.

The relay is queried only while such a page is connected, and again only after a change.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from msgspec import Struct
from starlette.status import WS_1008_POLICY_VIOLATION
from starlette.websockets import WebSocket, WebSocketDisconnect

from clide.services.portal.api import encode_json
from clide.services.portal.panel import relay_client
from clide.services.portal.panel.feed import POLL_INTERVAL_SECONDS, PONG
from clide.services.portal.panel.relay_client import Channel, Message, RelayClientError

# Followed by a channel name, or by nothing. Any other message is a heartbeat.
SELECT_PREFIX = "#"
RETRY_SECONDS = 2
# Neither retention nor a broken connection produces an event.
RECHECK_SECONDS = 30


class RelayView(Struct):
    problem: str | None = None
    channels: list[Channel] = []
    count: int = 0
    chosen: str = ""
    messages: list[Message] = []


class RelayFeed:
    def __init__(self, websocket: WebSocket, find_socket: Callable[[], Path | None]) -> None:
        self._websocket, self._find_socket = websocket, find_socket
        self._selected_channel = ""
        self._changed = asyncio.Event()
        self._sent_view: RelayView | None = None

    async def stream_views(self) -> None:
        if self._websocket.scope["caller"].role != "operator":
            await self._websocket.close(WS_1008_POLICY_VIOLATION)
            return
        await self._websocket.accept()
        async with asyncio.TaskGroup() as group:
            update_task = group.create_task(self._run_with_retry())
            with suppress(WebSocketDisconnect, RuntimeError):
                while (event := await self._websocket.receive())["type"] == "websocket.receive":
                    await self._handle_message(event.get("text") or "")
            update_task.cancel()

    async def _handle_message(self, text: str) -> None:
        if text.startswith(SELECT_PREFIX):
            self._selected_channel = text.removeprefix(SELECT_PREFIX)[
                : relay_client.MAX_NAME_LENGTH
            ]
            self._changed.set()
        else:
            await self._websocket.send_bytes(PONG)

    async def _run_with_retry(self) -> None:
        with suppress(WebSocketDisconnect, RuntimeError):
            while True:
                try:
                    await self._send_updates()
                except RelayClientError as error:
                    await self._send_if_changed(RelayView(f"{error} Trying again."))
                await asyncio.sleep(RETRY_SECONDS)

    async def _send_updates(self) -> None:
        """The stream opens before the first fetch, so no change between the two is missed."""
        if not (socket_path := self._find_socket()):
            raise RelayClientError("This box neither serves a relay nor has joined one.")
        async with relay_client.subscribe_to_changes(socket_path, self._changed) as stream:
            while True:
                self._changed.clear()
                await self._send_if_changed(await self._fetch_view(socket_path))
                if stream.has_ended:
                    return
                await asyncio.sleep(POLL_INTERVAL_SECONDS)
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._changed.wait(), RECHECK_SECONDS)

    async def _fetch_view(self, socket_path: Path) -> RelayView:
        channels, count = await relay_client.fetch_channels(socket_path)
        selected = self._selected_channel
        if all(channel.name != selected for channel in channels) or not selected.strip("."):
            return RelayView(None, channels, count)
        return RelayView(
            None,
            channels,
            count,
            selected,
            await relay_client.fetch_messages(socket_path, selected),
        )

    async def _send_if_changed(self, view: RelayView) -> None:
        if view != self._sent_view:
            await self._websocket.send_text(encode_json(view))
            self._sent_view = view
