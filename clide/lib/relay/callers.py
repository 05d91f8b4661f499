"""Identifies a caller by token, and checks that the token is still valid."""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from clide.lib.auth.tokens import find_token
from clide.lib.relay import tokens
from clide.lib.relay.errors import RelayError
from clide.lib.relay.rights import Rights

# A token name cannot contain a colon, so these senders cannot impersonate a token.
_LOCAL_PREFIX = "local:"


@dataclass(frozen=True)
class Caller:
    name: str
    # The owner of cursors and idempotency keys. It differs for a new token of the same name.
    owner: str
    rights: Rights
    is_valid: Callable[[], bool]

    def get_sender_fields(self, label: str) -> dict[str, str]:
        if self.name == _LOCAL_PREFIX:
            return {"sender": _LOCAL_PREFIX + (label or "anonymous")}
        return {"sender": self.name} | ({"label": label} if label not in ("", self.name) else {})

    def require_valid_token(self) -> None:
        if not self.is_valid():
            raise _build_unauthorized_error()


WATCHER = Caller("watcher:", "watcher", Rights(read=("*",)), lambda: True)


class CallerRegistry:
    def __init__(self, token_directory: Path, database: Path, *, needs_token: bool) -> None:
        self._store = tokens.open_token_store(token_directory)
        self._marker_path = tokens.get_marker_path(database)
        self._needs_token = needs_token
        self.allows_anonymous()

    def allows_anonymous(self) -> bool:
        if not self._needs_token and any(
            map(os.path.lexists, (self._store.path, self._marker_path))
        ):
            self._needs_token = True
            self._marker_path.touch(0o600)
        return not self._needs_token

    def identify_caller(self, secret: str) -> Caller:
        if self.allows_anonymous() and not secret:
            return Caller(
                _LOCAL_PREFIX, "local", Rights(("*",), ("*",), ("*",)), self.allows_anonymous
            )
        if not (match := find_token(self._store.get_cached_records(), secret, time.time())):
            raise _build_unauthorized_error()
        name, token = match

        def is_valid() -> bool:
            return (
                token.is_unexpired(time.time())
                and self._store.get_cached_records().get(name) == token
            )

        return Caller(name, token.sha256, token.rights, is_valid)


def _build_unauthorized_error() -> RelayError:
    return RelayError(
        "unauthorized",
        "The token is missing, unknown, expired or revoked."
        " Get one with `clide relay token add NAME`.",
    )
