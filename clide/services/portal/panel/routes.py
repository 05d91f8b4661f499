"""The panel's API. Policy modules are imported lazily, to keep startup fast."""

import asyncio
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from starlette.websockets import WebSocket

from clide.ipc import controller
from clide.lib.audit_log.audit_logger import AuditLogger
from clide.services.portal.api import Caller, Operation
from clide.services.portal.panel.dismissals import DismissalStore
from clide.services.portal.panel.feed import PanelFeed, add_timestamp
from clide.services.portal.panel.schemas import (
    AllowPreview,
    AllowRequest,
    DismissRequest,
    PanelView,
    RevokeRequest,
    RevokeResult,
)
from clide.util.errors import NotFoundError

Result = TypeVar("Result")


class PanelApi:
    def __init__(self, state_directory: Path, audit_logger: AuditLogger) -> None:
        self._audit_logger = audit_logger
        self._dismissals = DismissalStore(state_directory / "dismissed.json")
        self._feed = PanelFeed(self._build_view)
        self._change_lock = asyncio.Lock()
        self.stream_views = self._feed.stream_views

    def get_operations(self) -> list[Operation]:
        return [
            Operation("GET", "/api/panel", self.show_panel, "viewer"),
            Operation("POST", "/api/allow", self.allow_entry, operation_id="allow"),
            Operation("POST", "/api/allow/preview", self.preview_allow),
            Operation("POST", "/api/revoke", self.revoke_entry, operation_id="revoke"),
            Operation("POST", "/api/dismiss", self.dismiss_row, operation_id="dismiss"),
            Operation(
                "POST",
                "/api/requests/{request_id}/approve",
                self.approve_request,
                operation_id="approve",
            ),
            Operation(
                "POST",
                "/api/requests/{request_id}/decline",
                self.decline_request,
                operation_id="decline",
            ),
            Operation("POST", "/api/halt", self.halt_agent, operation_id="halt"),
        ]

    async def show_panel(self) -> PanelView:
        """Get the blocked requests, access requests, allowlist, traffic, keys and service health.

        The WebSocket at /api/panel/live sends the same on connect and on each change.
        """
        return add_timestamp(await self._feed.get_view())

    async def allow_entry(self, caller: Caller, body: AllowRequest) -> None:
        """Grant an entry. The response is sent once it is active.

        It approves each access request that the entry covers, and shortens no existing grant.
        """
        from clide.lib import access_grants

        await self._apply_change(
            lambda: access_grants.allow_entry(body.entry, body.seconds, caller.user)
        )

    async def preview_allow(self, body: AllowRequest) -> AllowPreview:
        """Report what a grant would allow and for how long, without changing anything."""
        from clide.services.portal.panel import view_builder

        return await asyncio.to_thread(view_builder.build_allow_preview, body)

    async def revoke_entry(self, caller: Caller, body: RevokeRequest) -> RevokeResult:
        """Revoke a listed entry, and close its connections.

        A grant is removed. Any other entry gets a `!` grant, and revoking that restores it.
        """
        from clide.services.portal.panel import revocation

        return RevokeResult(
            await self._apply_change(lambda: revocation.revoke_entry(body.entry, caller.user))
        )

    async def dismiss_row(self, body: DismissRequest) -> None:
        """Hide a blocked row until its request is repeated, a day or more from now."""
        if all(row.id != body.id for row in (await self._feed.get_view()).blocked):
            raise NotFoundError(
                "That row is no longer listed: it was allowed or dismissed. Check the list again."
            )
        await self._apply_change(lambda: self._dismissals.add_dismissal(body.id, time.time()))

    async def approve_request(self, caller: Caller, request_id: str, body: AllowRequest) -> None:
        """Approve the agent's access request. `entry` must match the request's."""
        from clide.lib import access_grants

        await self._apply_change(
            lambda: access_grants.approve_request(request_id, body.entry, body.seconds, caller.user)
        )

    async def decline_request(self, request_id: str) -> None:
        """Decline the agent's access request, and dismiss the blocked rows that belong to it.

        The status is 409 if its entry has been allowed meanwhile.
        """
        from clide.lib import access_grants

        blocked = (await self._feed.get_view()).blocked

        def decline_and_dismiss() -> None:
            access_grants.decline_request(request_id)
            # The denial summary records the decline too, but only after the rows would reappear.
            for row in blocked:
                if row.request_id == request_id:
                    self._dismissals.add_dismissal(row.id, time.time())

        await self._apply_change(decline_and_dismiss)

    async def halt_agent(self, caller: Caller) -> None:
        """Kill all of the agent's processes, in every user's terminals. Files are unchanged."""
        await asyncio.to_thread(controller.halt_agent)
        self._audit_logger.record_event("halt", "made", user=caller.user)

    async def stream_relay(self, websocket: WebSocket) -> None:
        from clide.services.portal.panel import view_builder
        from clide.services.portal.panel.relay_feed import RelayFeed

        await RelayFeed(websocket, view_builder.find_relay_socket).stream_views()

    async def _apply_change(self, change: Callable[[], Result]) -> Result:
        async with self._change_lock:
            try:
                return await asyncio.to_thread(change)
            finally:
                self._feed.notify_change()

    def _build_view(self) -> PanelView:
        from clide.services.portal.panel import view_builder

        return view_builder.build_view(self._dismissals)
