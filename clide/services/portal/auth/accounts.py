"""The accounts that can log in: TTYD_USER and the named users."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from clide.lib.auth import users
from clide.lib.http.request_info import Credentials
from clide.lib.portal_config import Login
from clide.services.portal.api import PRIMARY_USER_ID, Caller
from clide.util.file_versions import get_file_version

MAX_PENDING_HASHES = 8


class HashQueueFullError(Exception):
    """Too many passwords are waiting to be hashed."""


@dataclass(frozen=True)
class Account:
    caller: Caller
    # Changes with the password and the role.
    revision: str


class AccountRegistry:
    def __init__(self, login: Login, override_path: Path, access_directory: Path) -> None:
        self._active_login = login
        self._override_version: tuple[int, ...] = ()
        self._override_path = override_path
        self._users = users.open_user_store(access_directory)
        self._hasher = ThreadPoolExecutor(max_workers=1)
        self._pending_count = 0

    def find_account(self, name: str) -> Account | None:
        if name == (login := self._get_active_login()).user:
            return _build_primary_account(login)
        user = self._users.get_cached_records().get(name)
        return _build_user_account(name, user) if user else None

    async def verify_credentials(self, credentials: Credentials) -> Account | None:
        """Return the account, or None after one slow hash, whether or not the name exists.

        TTYD_USER's login needs no slow hash, so a full queue cannot lock that user out.
        """
        login = self._get_active_login()
        if login.verify_password(credentials.user, credentials.password):
            return _build_primary_account(login)
        if self._pending_count >= MAX_PENDING_HASHES:
            raise HashQueueFullError
        user = self._users.get_cached_records().get(credentials.user, users.DUMMY_USER)
        self._pending_count += 1
        try:
            is_valid = await asyncio.wrap_future(
                self._hasher.submit(user.verify_password, credentials.password)
            )
        finally:
            self._pending_count -= 1
        account = _build_user_account(credentials.user, user)
        return account if is_valid and account == self.find_account(credentials.user) else None

    def _get_active_login(self) -> Login:
        if (version := get_file_version(self._override_path)) != self._override_version:
            self._active_login = self._active_login.read_override(self._override_path)
            self._override_version = version
        return self._active_login


def _build_primary_account(login: Login) -> Account:
    return Account(Caller(login.user, "operator", PRIMARY_USER_ID), login.salt)


def _build_user_account(name: str, user: users.User) -> Account:
    return Account(Caller(name, user.role, user.id), user.revision)
