"""One platform's conversations, rooms and ACL in SQLite. It stores no message content."""

import asyncio
import os
import secrets
import sqlite3
import time
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import astuple, dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from clide.lib.auth.revocation_log import record_revocations
from clide.services.chat.platform import PlatformError, Principal
from clide.util.errors import StorageError

SCHEMA_VERSION = 1
_SCHEMA = f"""
BEGIN;
CREATE TABLE conversations (
    place TEXT PRIMARY KEY, kind TEXT NOT NULL, agent TEXT NOT NULL, mode TEXT NOT NULL,
    folder TEXT NOT NULL, is_chosen INTEGER NOT NULL, session TEXT, collects INTEGER NOT NULL,
    key TEXT NOT NULL, used REAL NOT NULL, is_unfinished INTEGER NOT NULL
);
CREATE TABLE rooms (
    place TEXT PRIMARY KEY, name TEXT NOT NULL, creator TEXT NOT NULL, home TEXT NOT NULL,
    is_private INTEGER NOT NULL, guest_of TEXT
);
CREATE TABLE acl (
    kind TEXT NOT NULL, id TEXT NOT NULL, added_by TEXT NOT NULL, added REAL NOT NULL,
    PRIMARY KEY (kind, id)
);
PRAGMA user_version = {SCHEMA_VERSION};
COMMIT;
"""
_SAVE_CONVERSATION_SQL = "REPLACE INTO conversations VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"

_Statement = tuple[str, Sequence[object]]


@dataclass
class ConversationRecord:
    channel_id: str
    # Users also talk to each other in a shared channel, so there the bot requires a mention.
    kind: Literal["own", "shared"]
    agent: str
    mode: str
    working_directory: str = ""
    # Set by `/new` or `/mode`. Threads then inherit the options instead of using the defaults.
    has_explicit_options: bool = False
    session: str | None = None
    is_collecting: bool = False
    # Distinct from `channel_id`, since the agent starts before its thread exists.
    key: str = field(default_factory=lambda: secrets.token_hex(8))
    last_used_time: float = field(default_factory=time.time)
    # True from the arrival of a message until its whole reply is posted.
    is_unfinished: bool = False


class RoomRecord(NamedTuple):
    channel_id: str
    name: str
    creator: str
    origin_channel_id: str
    is_private: bool
    # The listed channel that authorized the creator, if no other entry did.
    guest_channel_id: str | None = None


class AclEntry(NamedTuple):
    added_by: str
    added_time: float


class ChatStore:
    """Reads are served from a write-through cache in memory. The constructor blocks."""

    def __init__(self, path: Path) -> None:
        self._path, self._write_executor = path, ThreadPoolExecutor(1)
        try:
            os.close(os.open(path, os.O_CREAT | os.O_RDWR, 0o600))
            path.chmod(0o600)
            self._database = sqlite3.connect(path, check_same_thread=False)
            self._load_tables(path)
        except (OSError, sqlite3.Error) as error:
            raise PlatformError(
                f"{path} cannot be read ({error}). Check Docker's disk, or move the file away to"
                " start with no rooms and an empty ACL."
            ) from None

    def _load_tables(self, path: Path) -> None:
        execute = self._database.execute
        if (version := execute("PRAGMA user_version").fetchone()[0]) > SCHEMA_VERSION:
            self._database.close()
            raise PlatformError(
                f"{path} has schema version {version}, but this clide supports {SCHEMA_VERSION}."
                " Update clide."
            )
        if not version:
            self._database.executescript(_SCHEMA)
        self.conversations = {
            row[0]: ConversationRecord(*row) for row in execute("SELECT * FROM conversations")
        }
        self.rooms = {row[0]: RoomRecord(*row) for row in execute("SELECT * FROM rooms")}
        self.acl = {Principal(*row[:2]): AclEntry(*row[2:]) for row in execute("SELECT * FROM acl")}

    async def save_conversation(self, record: ConversationRecord) -> None:
        """Update memory first, so that a full disk does not end the conversation."""
        self.conversations[record.channel_id] = record
        await self._execute_transaction((_SAVE_CONVERSATION_SQL, astuple(record)))

    async def add_room(self, room: RoomRecord, record: ConversationRecord) -> None:
        await self._execute_transaction(
            ("REPLACE INTO rooms VALUES (?, ?, ?, ?, ?, ?)", room),
            (_SAVE_CONVERSATION_SQL, astuple(record)),
        )
        self.rooms[room.channel_id], self.conversations[room.channel_id] = room, record

    async def delete_conversation(self, channel_id: str) -> None:
        await self._execute_transaction(
            ("DELETE FROM rooms WHERE place = ?", [channel_id]),
            ("DELETE FROM conversations WHERE place = ?", [channel_id]),
        )
        self.rooms.pop(channel_id, None)
        self.conversations.pop(channel_id, None)

    async def add_acl_entries(self, principals: Iterable[Principal], added_by: str) -> None:
        new_entries = {
            principal: AclEntry(added_by, time.time())
            for principal in principals
            if principal not in self.acl
        }
        insert_sql = "REPLACE INTO acl VALUES (?, ?, ?, ?)"
        await self._execute_transaction(
            *(
                (insert_sql, (principal.kind, principal.id, *entry))
                for principal, entry in new_entries.items()
            )
        )
        self.acl |= new_entries

    async def remove_acl_entries(self, principals: Sequence[Principal]) -> None:
        delete_sql = "DELETE FROM acl WHERE kind = ? AND id = ?"
        await self._execute_transaction(
            *((delete_sql, (principal.kind, principal.id)) for principal in principals),
            revoked_ids=[f"{principal.kind}:{principal.id}" for principal in principals],
        )
        for principal in principals:
            self.acl.pop(principal, None)

    async def close(self) -> None:
        await asyncio.get_running_loop().run_in_executor(self._write_executor, self._database.close)
        self._write_executor.shutdown(wait=False)

    async def _execute_transaction(
        self, *statements: _Statement, revoked_ids: Sequence[str] = ()
    ) -> None:
        def commit_statements() -> None:
            record_revocations(self._path, revoked_ids)
            with self._database:
                for statement in statements:
                    self._database.execute(*statement)

        try:
            await asyncio.shield(
                asyncio.get_running_loop().run_in_executor(self._write_executor, commit_statements)
            )
        except (sqlite3.Error, OSError) as error:
            raise StorageError(f"Cannot save the change ({error}). Check Docker's disk.") from None
