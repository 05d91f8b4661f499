"""Bearer tokens. Each has 256 random bits, so a fast hash is sufficient."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import TypeVar

import msgspec

from clide.lib.auth import token_format
from clide.lib.auth.store import RecordStore
from clide.lib.auth.users import Role


class BearerToken(msgspec.Struct, frozen=True):
    sha256: str
    created: float
    expires: float | None

    @property
    def id(self) -> str:
        return self.sha256

    def is_unexpired(self, now: float) -> bool:
        return self.expires is None or now < self.expires


class Token(BearerToken, frozen=True):
    role: Role


TokenT = TypeVar("TokenT", bound=BearerToken)


def open_token_store(directory: Path) -> RecordStore[Token]:
    return RecordStore(directory / "tokens.json", Token)


def create_token(role: Role, now: float, lifetime_seconds: int | None) -> tuple[str, Token]:
    """Return the secret, which is never stored, and its record."""
    secret = token_format.generate_token()
    return secret, Token(
        hash_secret(secret), now, now + lifetime_seconds if lifetime_seconds else None, role
    )


def find_token(tokens: Mapping[str, TokenT], secret: str, now: float) -> tuple[str, TokenT] | None:
    digest = hash_secret(secret)
    unexpired = ((name, token) for name, token in tokens.items() if token.is_unexpired(now))
    return next(((name, token) for name, token in unexpired if token.sha256 == digest), None)


def hash_secret(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="surrogatepass")).hexdigest()
