"""Named users, and the slow hash of their passwords."""

import hashlib
import hmac
import secrets
import unicodedata
from pathlib import Path
from typing import Literal, Self

import msgspec

from clide.lib.auth.store import RecordStore

Role = Literal["operator", "viewer"]


# Among OWASP's equivalent settings for scrypt, one that needs only 16 MiB.
_COST, _BLOCK_SIZE, _PARALLELISM = 2**14, 8, 5


class User(msgspec.Struct, frozen=True):
    id: str
    role: Role
    salt: bytes
    scrypt: bytes
    # Changing this ends the user's sessions.
    revision: str

    @classmethod
    def from_password(cls, password: str, role: Role) -> Self:
        salt = secrets.token_bytes(16)
        return cls(
            secrets.token_hex(16), role, salt, _hash_password(password, salt), secrets.token_hex(16)
        )

    def replace_password(self, password: str) -> Self:
        return msgspec.structs.replace(self.from_password(password, self.role), id=self.id)

    def replace_role(self, role: Role) -> Self:
        if role == self.role:
            return self
        return msgspec.structs.replace(self, role=role, revision=secrets.token_hex(16))

    def verify_password(self, password: str) -> bool:
        return hmac.compare_digest(self.scrypt, _hash_password(password, self.salt))


# Verifying a password for an unknown name takes as long as for a real user.
DUMMY_USER = User("", "viewer", bytes(16), b"", "")


def open_user_store(directory: Path) -> RecordStore[User]:
    return RecordStore(directory / "users.json", User)


def _hash_password(password: str, salt: bytes) -> bytes:
    encoded = unicodedata.normalize("NFC", password).encode(errors="surrogatepass")
    return hashlib.scrypt(encoded, salt=salt, n=_COST, r=_BLOCK_SIZE, p=_PARALLELISM, dklen=32)
