"""Server-side sessions. Their files survive a portal restart, but not a box restart."""

import hashlib
import hmac
import logging
import secrets
from pathlib import Path
from typing import Literal

import msgspec

from clide.services.portal.auth.accounts import Account

MAX_SESSIONS_PER_USER = 256

log = logging.getLogger(__name__)


class Session(msgspec.Struct, frozen=True):
    # A digest of the cookie, so neither the id nor the timing of a lookup reveals a cookie.
    id: str
    account: Account
    expires: float
    version: Literal[1] = 1


class SessionStore:
    def __init__(self, directory: Path, lifetime_seconds: int) -> None:
        self._directory = directory
        self._lifetime_seconds = lifetime_seconds
        self._by_id: dict[str, Session] = {}
        for file in directory.glob("session-*"):
            try:
                session = msgspec.json.decode(file.read_bytes(), type=Session)
            except (ValueError, msgspec.DecodeError):
                file.unlink()
            else:
                self._by_id[session.id] = session

    def create_session(self, account: Account, now: float) -> tuple[str, Session]:
        """Return the cookie value and the session. At the limit, the user's oldest is evicted."""
        self._evict_sessions(account.caller.user, now)
        secret = secrets.token_urlsafe(32)
        session = Session(derive_session_id(secret), account, now + self._lifetime_seconds)
        self._by_id[session.id] = session
        try:
            self._get_session_path(session.id).write_bytes(msgspec.json.encode(session))
        except OSError as error:
            log.warning(
                "Cannot save a session (%s). It will not survive a portal restart.", error.strerror
            )
        return secret, session

    def find_session(self, session_id: str, now: float) -> Session | None:
        session = self._by_id.get(session_id)
        return session if session and now < session.expires else None

    def delete_session(self, session_id: str) -> None:
        if self._by_id.pop(session_id, None):
            self._get_session_path(session_id).unlink(missing_ok=True)

    def _evict_sessions(self, user: str, now: float) -> None:
        newest_first = sorted(self._by_id.values(), key=lambda session: -session.expires)
        user_sessions = [session for session in newest_first if session.account.caller.user == user]
        expired = [session for session in newest_first if session.expires <= now]
        for session in (*expired, *user_sessions[MAX_SESSIONS_PER_USER - 1 :]):
            self.delete_session(session.id)

    def _get_session_path(self, session_id: str) -> Path:
        return self._directory / f"session-{session_id}"


def derive_session_id(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()


def derive_csrf_token(secret: str) -> str:
    return hmac.digest(secret.encode(), b"csrf", "sha256").hex()
