"""The stores in the state volume that grant access."""

import sqlite3
import time
from contextlib import closing
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from clide.catalog.chat_platforms import PLATFORMS
from clide.lib.auth import tokens, users
from clide.lib.auth.store import RecordStore
from clide.lib.relay import tokens as relay_tokens
from clide.runtime import paths
from clide.util.atomic_files import write_durably
from clide.util.errors import ClideError
from entrypoint.oneshot.restore.merge import AccessStore

Record = TypeVar("Record")
BearerRecord = TypeVar("BearerRecord", bound=tokens.BearerToken)


class _RecordFile(AccessStore[Record]):
    def __init__(self, store: RecordStore[Record], record_type: type[Record], kind: str) -> None:
        super().__init__(store.path.relative_to(paths.STATE), kind)
        self._record_type = record_type

    def read_records(self, path: Path) -> dict[str, Record]:
        try:
            return RecordStore(path, self._record_type).read_records()
        except ClideError:
            return {}

    def write_records(self, path: Path, records: dict[str, Record]) -> None:
        # In place, to keep the owner and mode. The file is not in use until the swap.
        path.write_text(RecordStore(path, self._record_type).encode_records(records))


class _Tokens(_RecordFile[BearerRecord]):
    def read_records(self, path: Path) -> dict[str, BearerRecord]:
        records = super().read_records(path)
        return {name: token for name, token in records.items() if token.is_unexpired(time.time())}

    def get_identifier(self, _name: str, record: BearerRecord) -> str:
        return record.id


class _Users(_RecordFile[users.User]):
    def get_identifier(self, _name: str, record: users.User) -> str:
        return record.id

    def combine_records(self, backup_record: users.User, current_record: users.User) -> users.User:
        is_viewer = backup_record.role == "viewer"
        return current_record.replace_role("viewer") if is_viewer else current_record

    def is_wider(self, backup_record: users.User, current_record: users.User) -> bool:
        is_demoted = (backup_record.role, current_record.role) == ("operator", "viewer")
        return is_demoted or backup_record.scrypt != current_record.scrypt


class _Grant(msgspec.Struct):
    entry: str
    expires: float | None


class _GrantFile(msgspec.Struct):
    version: int
    grants: list[_Grant]


class _Grants(AccessStore[_Grant]):
    def read_records(self, path: Path) -> dict[str, _Grant]:
        try:
            grants = msgspec.json.decode(path.read_bytes(), type=_GrantFile).grants
        except (FileNotFoundError, msgspec.DecodeError):
            return {}
        return {grant.entry: grant for grant in grants if _get_expiry(grant) > time.time()}

    def write_records(self, path: Path, records: dict[str, _Grant]) -> None:
        write_durably(path, msgspec.json.encode(_GrantFile(1, list(records.values()))), 0o600)

    def combine_records(self, backup_record: _Grant, current_record: _Grant) -> _Grant:
        return min(backup_record, current_record, key=_get_expiry)

    def is_wider(self, backup_record: _Grant, current_record: _Grant) -> bool:
        return _get_expiry(backup_record) > _get_expiry(current_record)

    def is_denial(self, name: str) -> bool:
        return name.startswith("!")


def _get_expiry(grant: _Grant) -> float:
    return float("inf") if grant.expires is None else grant.expires


class _ChatAcl(AccessStore[None]):
    def read_records(self, path: Path) -> dict[str, None]:
        try:
            with closing(sqlite3.connect(f"{path.as_uri()}?mode=rw", uri=True)) as database:
                rows = database.execute("SELECT kind || ':' || id FROM acl")
                return dict.fromkeys(name for (name,) in rows)
        except sqlite3.Error:
            return {}

    def write_records(self, path: Path, records: dict[str, None]) -> None:
        removed_names = [(name,) for name in self.read_records(path) if name not in records]
        with closing(sqlite3.connect(path)) as database, database:
            database.executemany("DELETE FROM acl WHERE kind || ':' || id = ?", removed_names)


ROOT_STORES: list[AccessStore[Any]] = [
    _Users(users.open_user_store(paths.ACCESS), users.User, "user"),
    _Tokens(tokens.open_token_store(paths.ACCESS), tokens.Token, "token"),
    _Tokens(relay_tokens.open_token_store(paths.RELAY_ACCESS), relay_tokens.Token, "relay token"),
    _Grants(paths.GRANTS.relative_to(paths.STATE), "grant"),
]
CHAT_DIRECTORY = paths.CHAT_STATE.relative_to(paths.STATE)
CHAT_STORES = [
    _ChatAcl(CHAT_DIRECTORY / f"{name}.sqlite", f"{platform.title} access for")
    for name, platform in PLATFORMS.items()
]
