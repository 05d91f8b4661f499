"""Streams the panel's view to each open page, on connect and on each change."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress

import msgspec
from starlette.websockets import WebSocket, WebSocketDisconnect

from clide.services.portal.api import encode_json
from clide.services.portal.panel.schemas import PanelView

POLL_INTERVAL_SECONDS = 0.3
# Lets a page distinguish an idle box from a broken connection.
PONG = b"pong"


class PanelFeed:
    """All pages share one cached view. With no page open, none is built."""

    def __init__(self, build_view: Callable[[], PanelView]) -> None:
        self._build_view = build_view
        self._lock = asyncio.Lock()
        self._cached_view: PanelView | None = None
        self._read_at = 0.0
        self._changed = asyncio.Event()

    async def get_view(self, *, max_age_seconds: float = 0) -> PanelView:
        requested_at = time.monotonic()
        async with self._lock:
            if self._cached_view is None or self._read_at < requested_at - max_age_seconds:
                self._read_at = time.monotonic()
                self._cached_view = await asyncio.to_thread(self._build_view)
            return self._cached_view

    def notify_change(self) -> None:
        self._read_at = 0
        self._changed.set()
        self._changed = asyncio.Event()

    async def stream_views(self, websocket: WebSocket) -> None:
        await websocket.accept()
        async with asyncio.TaskGroup() as group:
            send_task = group.create_task(self._send_changes(websocket))
            with suppress(WebSocketDisconnect, RuntimeError):
                while (await websocket.receive())["type"] == "websocket.receive":
                    await websocket.send_bytes(PONG)
            send_task.cancel()

    async def _send_changes(self, websocket: WebSocket) -> None:
        sent_view = None
        with suppress(WebSocketDisconnect, RuntimeError):
            while True:
                changed = self._changed
                view = await self.get_view(max_age_seconds=POLL_INTERVAL_SECONDS / 2)
                if view != sent_view:
                    await websocket.send_text(encode_json(add_timestamp(view)))
                    sent_view = view
                with suppress(TimeoutError):
                    await asyncio.wait_for(changed.wait(), POLL_INTERVAL_SECONDS)


def add_timestamp(view: PanelView) -> PanelView:
    return msgspec.structs.replace(view, now=time.time())
