"""Relay tokens, and pure functions that edit them. The caller locks and writes the file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from clide.lib.auth import token_format
from clide.lib.auth.store import RecordStore, validate_name
from clide.lib.auth.tokens import BearerToken, hash_secret
from clide.lib.relay.rights import Rights
from clide.util.errors import (
    ConflictError,
    InvalidInputError,
    NotFoundError,
    quote_text,
)

FILE_NAME = "relay-tokens.json"


class Token(BearerToken, frozen=True):
    rights: Rights


Records = Mapping[str, Token]


def get_marker_path(database: Path) -> Path:
    """Return the file that keeps authentication required even if the token file is deleted."""
    return database.with_suffix(".needs-token")


def open_token_store(directory: Path, remove_command: str = "rm") -> RecordStore[Token]:
    return RecordStore(directory / FILE_NAME, Token, remove_command)


def add_token(
    records: Records, name: str, rights: Rights, now: float, seconds: int = 0
) -> tuple[Records, dict[str, Any]]:
    """Return the new records, and the only description that includes the secret, as `token`."""
    reject_secret_as_name(name)
    if validate_name(name) in records:
        raise ConflictError(
            f"There is a relay token named {name}. Revoke it, or choose another name."
        )
    secret = token_format.generate_token()
    token = Token(hash_secret(secret), now, now + seconds if seconds else None, rights)
    return {**records, name: token}, {**_describe_token(name, token), "token": secret}


def revoke_token(records: Records, name: str) -> Records:
    reject_secret_as_name(name)
    if name not in records:
        raise NotFoundError(
            f"No relay token is named {quote_text(name)}. See `clide relay token list`."
        )
    return {other_name: token for other_name, token in records.items() if other_name != name}


def list_tokens(records: Records) -> dict[str, Any]:
    return {"tokens": [_describe_token(name, records[name]) for name in sorted(records)]}


def reject_secret_as_name(name: str) -> None:
    if token_format.contains_token(name):
        raise InvalidInputError(
            "Expected a token's name, not its secret. See `clide relay token list`."
        )


def _describe_token(name: str, token: Token) -> dict[str, Any]:
    rights = msgspec.structs.asdict(token.rights)
    return {"name": name, "created": token.created, "expires": token.expires, **rights}
