"""The terminal routes and their access checks."""

import asyncio
import logging
from collections import defaultdict
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from starlette.routing import WebSocketRoute
from starlette.websockets import WebSocket

from clide.lib.portal_config import PortalConfig
from clide.services.portal.api import Caller, Operation, build_error_response, encode_json
from clide.services.portal.auth.authenticator import ANONYMOUS_CALLER
from clide.services.portal.terminals.proxy import (
    PING,
    ClientGroup,
    TerminalProxy,
    close_websocket,
    receive_messages,
    run_until_first_completes,
)
from clide.services.portal.terminals.tabs import Tab, TabStore
from clide.services.portal.terminals.ttyd_client import (
    TtydClient,
    TtydUnavailableError,
    run_tmux_command,
)
from clide.services.portal.terminals.ttyd_protocol import SUBPROTOCOL
from clide.util.errors import (
    ClideError,
    InvalidInputError,
    NotFoundError,
    PermissionDeniedError,
    ServiceUnavailableError,
)

MAX_SEARCH_LENGTH = 200

log = logging.getLogger(__name__)


class Terminal(msgspec.Struct):
    id: str
    name: str
    owner: str
    shared: bool
    writable: Annotated[bool, msgspec.Meta(description="Whether the caller may type in it.")]


class TerminalList(msgspec.Struct):
    terminals: list[Terminal]


class NewTerminal(msgspec.Struct, forbid_unknown_fields=True):
    name: str | None = None


class TerminalChange(msgspec.Struct, forbid_unknown_fields=True):
    name: str | None = None
    shared: bool | None = None


class SearchRequest(msgspec.Struct, forbid_unknown_fields=True):
    text: Annotated[str, msgspec.Meta(min_length=1, max_length=MAX_SEARCH_LENGTH)]
    match: Annotated[
        Literal["newest", "older", "newer"], msgspec.Meta(description="Does not affect the count.")
    ] = "newest"


class SearchResult(msgspec.Struct):
    matches: int


class TerminalApi:
    def __init__(self, config: PortalConfig, ttyd: TtydClient) -> None:
        self._tabs = TabStore(
            Path(config.scratch, "terminals.json"), partial(_get_primary_user_name, config)
        )
        self._ttyd = ttyd
        self._client_groups: defaultdict[str, ClientGroup] = defaultdict(ClientGroup)
        self._next_change = asyncio.Event()

    def get_operations(self) -> list[Operation]:
        return [
            Operation("GET", "/api/terminals", self._list_terminals, "viewer"),
            Operation("POST", "/api/terminals", self._open_terminal),
            Operation("PATCH", "/api/terminals/{terminal}", self._change_terminal),
            Operation("DELETE", "/api/terminals/{terminal}", self._close_terminal),
            Operation("POST", "/api/terminals/{terminal}/search", self._search_terminal),
        ]

    def get_websocket_routes(self, base_path: str) -> list[WebSocketRoute]:
        return [
            WebSocketRoute(f"{base_path}/ws", self._handle_terminal_socket),
            WebSocketRoute(f"{base_path}/ws/{{terminal}}", self._handle_terminal_socket),
            WebSocketRoute(f"{base_path}/api/terminals/live", self._stream_terminal_list),
        ]

    async def _list_terminals(self, caller: Caller) -> TerminalList:
        """List your terminals, then those that others share.

        The WebSocket `/api/terminals/live` sends the same on connect and on each change.
        """
        return TerminalList(
            [_describe_tab(tab, caller) for tab in self._tabs.list_visible_tabs(caller)]
        )

    async def _open_terminal(self, caller: Caller, body: NewTerminal) -> Terminal:
        """Add a terminal. Its shell starts when the WebSocket `/ws/{id}` first opens."""
        tab = self._tabs.add_tab(caller, body.name)
        self._notify_change()
        return _describe_tab(tab, caller)

    async def _change_terminal(
        self, caller: Caller, terminal: str, body: TerminalChange
    ) -> Terminal:
        """Rename a terminal, or let every other user watch it."""
        tab = self._tabs.update_tab(
            self._get_writable_tab(caller, terminal), body.name, body.shared
        )
        if not tab.shared:
            self._client_groups[tab.id].disconnect_clients(only_read_only=True)
        self._notify_change()
        return _describe_tab(tab, caller)

    async def _close_terminal(self, caller: Caller, terminal: str) -> None:
        """Close a terminal and kill its processes. `main` remains, with a new shell."""
        tab = self._get_writable_tab(caller, terminal)
        await self._run_command("close", tab)
        self._remove_tab(tab)

    async def _search_terminal(
        self, caller: Caller, terminal: str, body: SearchRequest
    ) -> SearchResult:
        """Count a text in a terminal's screen and history. Case matters if it has uppercase."""
        tab = self._get_writable_tab(caller, terminal)
        if any(character < " " for character in body.text):
            raise InvalidInputError(
                "The search has a control character. Search for text on one line."
            )
        return SearchResult(await self._run_command("search", tab, body.text))

    async def _handle_terminal_socket(self, browser: WebSocket) -> None:
        try:
            await self._proxy_terminal(browser, browser.scope["caller"])
        except ClideError as error:
            await browser.send_denial_response(build_error_response(error))
        else:
            await close_websocket(browser)

    async def _proxy_terminal(self, browser: WebSocket, caller: Caller) -> None:
        tab = self._get_readable_tab(
            caller, browser.path_params.get("terminal") or self._ensure_default_tab(caller).id
        )
        clients, is_read_only = self._client_groups[tab.id], not _is_writable(caller, tab)
        first_action, next_action = ("watch", "watch") if is_read_only else ("attach", "follow")
        with clients.register_client(is_read_only=is_read_only) as client:
            try:
                connection = await self._ttyd.open_connection(first_action, tab.id)
            except TtydUnavailableError as error:
                raise _report_unavailable(error) from None
            with closing(connection):
                has_subprotocol = SUBPROTOCOL in browser.scope["subprotocols"]
                await browser.accept(SUBPROTOCOL if has_subprotocol else None)
                reconnect = partial(self._ttyd.open_connection, next_action, tab.id)
                proxy = TerminalProxy(browser, client, connection, reconnect)
                await proxy.run()
            if proxy.shell_ended and not is_read_only:
                self._remove_tab(tab)

    async def _stream_terminal_list(self, browser: WebSocket) -> None:
        async def send_lists() -> None:
            while True:
                change = self._next_change
                terminal_list = await self._list_terminals(browser.scope["caller"])
                await browser.send_text(encode_json(terminal_list))
                await change.wait()

        async def reply_to_pings() -> None:
            async for _ in receive_messages(browser):
                await browser.send_bytes(PING)

        await browser.accept()
        await run_until_first_completes(send_lists, reply_to_pings)
        await close_websocket(browser)

    def _ensure_default_tab(self, caller: Caller) -> Tab:
        if caller.role != "operator":
            raise PermissionDeniedError(
                "A viewer cannot open a terminal. Ask an operator to share one."
            )
        if not self._tabs.list_owned_tabs(caller):
            self._tabs.add_tab(caller)
            self._notify_change()
        return self._tabs.list_owned_tabs(caller)[0]

    def _get_readable_tab(self, caller: Caller, terminal: str) -> Tab:
        tab = self._tabs.find_tab(terminal)
        if tab is None:
            raise NotFoundError("There is no such terminal. Open a new one.")
        if tab.owner != caller.id and not tab.shared:
            raise PermissionDeniedError("That terminal is another user's. Ask them to share it.")
        return tab

    def _get_writable_tab(self, caller: Caller, terminal: str) -> Tab:
        tab = self._get_readable_tab(caller, terminal)
        if not _is_writable(caller, tab):
            raise PermissionDeniedError("That terminal is shared read-only. Use one of your own.")
        return tab

    async def _run_command(self, command: str, tab: Tab, text: str = "") -> int:
        try:
            return await run_tmux_command(self._ttyd, command, tab.id, text)
        except TtydUnavailableError as error:
            raise _report_unavailable(error) from None

    def _remove_tab(self, tab: Tab) -> None:
        self._tabs.remove_tab(tab.id)
        self._client_groups.pop(tab.id, ClientGroup()).disconnect_clients(only_read_only=False)
        self._notify_change()

    def _notify_change(self) -> None:
        self._next_change.set()
        self._next_change = asyncio.Event()


def _get_primary_user_name(config: PortalConfig) -> str:
    return (
        config.login.read_override(Path(config.changed_login)).user
        if config.login
        else ANONYMOUS_CALLER.user
    )


def _is_writable(caller: Caller, tab: Tab) -> bool:
    return caller.role == "operator" and tab.owner == caller.id


def _describe_tab(tab: Tab, caller: Caller) -> Terminal:
    return Terminal(tab.id, tab.name, tab.owner_name, tab.shared, _is_writable(caller, tab))


def _report_unavailable(error: TtydUnavailableError) -> ServiceUnavailableError:
    log.warning("%s", error)
    return ServiceUnavailableError("The terminal is not running. Try again, or run `clide status`.")
