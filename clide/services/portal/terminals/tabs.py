"""The terminals and their owners. It survives a portal restart, but not a box restart."""

import secrets
from collections.abc import Callable
from pathlib import Path

import msgspec

from clide.services.portal.api import PRIMARY_USER_ID, Caller
from clide.util.atomic_files import write_atomically
from clide.util.errors import InvalidInputError, LimitExceededError

VERSION = 1
# `clide claude` on the host opens its window in this terminal, so it always exists.
MAIN_TAB_ID = "main"
MAX_TABS_PER_USER = 12
MAX_NAME_LENGTH = 40


class Tab(msgspec.Struct, frozen=True):
    id: str  # Also the name of its tmux session.
    name: str
    owner: str  # A caller's id.
    owner_name: str
    shared: bool = False


_DEFAULT_MAIN_TAB = Tab(MAIN_TAB_ID, MAIN_TAB_ID, PRIMARY_USER_ID, owner_name="")


class _TabFile(msgspec.Struct):
    version: int
    tabs: list[Tab]


class TabStore:
    def __init__(self, file: Path, get_primary_user_name: Callable[[], str]) -> None:
        self._file = file
        self._get_primary_user_name = get_primary_user_name
        self._stored_tabs = {MAIN_TAB_ID: _DEFAULT_MAIN_TAB}
        if file.exists():
            saved = msgspec.json.decode(file.read_bytes(), type=_TabFile)
            if saved.version != VERSION:
                raise ValueError(f"{file} has version {saved.version}, not {VERSION}")
            self._stored_tabs = {tab.id: tab for tab in saved.tabs}

    @property
    def _tabs(self) -> dict[str, Tab]:
        """TTYD_USER can be renamed while the box runs, and keeps its terminals."""
        name = self._get_primary_user_name()
        return {
            key: msgspec.structs.replace(tab, owner_name=name)
            if tab.owner == PRIMARY_USER_ID
            else tab
            for key, tab in self._stored_tabs.items()
        }

    def find_tab(self, tab_id: str) -> Tab | None:
        return self._tabs.get(tab_id)

    def list_owned_tabs(self, caller: Caller) -> list[Tab]:
        return [tab for tab in self._tabs.values() if tab.owner == caller.id]

    def list_visible_tabs(self, caller: Caller) -> list[Tab]:
        shared_tabs = [tab for tab in self._tabs.values() if tab.shared and tab.owner != caller.id]
        return self.list_owned_tabs(caller) + shared_tabs

    def add_tab(self, owner: Caller, name: str | None = None) -> Tab:
        owned_tabs = self.list_owned_tabs(owner)
        if len(owned_tabs) >= MAX_TABS_PER_USER:
            raise LimitExceededError(
                f"You have {MAX_TABS_PER_USER} terminals, which is the limit. Close one."
            )
        if name is None:
            names = (
                f"shell {number}" for number in range(len(owned_tabs) + 1, 2 * len(owned_tabs) + 2)
            )
            name = next(
                candidate for candidate in names if all(tab.name != candidate for tab in owned_tabs)
            )
        return self._store_tab(
            Tab(f"web-{secrets.token_hex(6)}", _validate_name(name), owner.id, owner.user)
        )

    def update_tab(self, tab: Tab, name: str | None, shared: bool | None) -> Tab:
        name = tab.name if name is None else _validate_name(name)
        shared = tab.shared if shared is None else shared
        return self._store_tab(msgspec.structs.replace(tab, name=name, shared=shared))

    def remove_tab(self, tab_id: str) -> None:
        if tab_id == MAIN_TAB_ID:
            self._store_tab(_DEFAULT_MAIN_TAB)
        else:
            self._write_tabs({key: tab for key, tab in self._tabs.items() if key != tab_id})

    def _store_tab(self, tab: Tab) -> Tab:
        self._write_tabs(self._tabs | {tab.id: tab})
        return tab

    def _write_tabs(self, tabs: dict[str, Tab]) -> None:
        write_atomically(self._file, msgspec.json.encode(_TabFile(VERSION, list(tabs.values()))))
        self._stored_tabs = tabs


def _validate_name(name: str) -> str:
    name = name.strip()
    # The zero-width joiner is part of emoji sequences.
    if not (0 < len(name) <= MAX_NAME_LENGTH and name.replace("\u200d", "").isprintable()):
        raise InvalidInputError(
            f"Invalid terminal name. Use 1 to {MAX_NAME_LENGTH} printable characters."
        )
    return name
