"""The data directory of a relay that runs without a box."""

import os
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from clide.lib.relay import audit, tokens
from clide.lib.relay.rights import Rights
from clide.util import locks
from clide.util.atomic_files import write_durably


def get_default_directory() -> Path:
    base = os.environ.get("XDG_DATA_HOME", "")
    return Path(base if os.path.isabs(base) else Path.home() / ".local/share", "clide", "relay")


@dataclass(frozen=True)
class StandaloneRelay:
    path: Path

    @property
    def database(self) -> Path:
        return self.path / "relay.db"

    def create_directory(self) -> None:
        self.path.mkdir(0o700, parents=True, exist_ok=True)

    def add_token(self, name: str, rights: Rights, seconds: int) -> dict[str, Any]:
        self.create_directory()
        with locks.acquire_lock(self.path):
            records, token_info = tokens.add_token(
                self._read_tokens(), name, rights, time.time(), seconds
            )
            write_durably(tokens.get_marker_path(self.database), b"", 0o600)
            self._write_tokens(records)
        return token_info

    def revoke_token(self, name: str) -> dict[str, Any]:
        self.create_directory()
        with locks.acquire_lock(self.path):
            self._write_tokens(tokens.revoke_token(self._read_tokens(), name))
        return {"name": name}

    def list_tokens(self) -> dict[str, Any]:
        return tokens.list_tokens(self._read_tokens())

    def read_audit_log(self, count: int) -> dict[str, Any]:
        return audit.list_records(self.database, count)

    def _read_tokens(self) -> tokens.Records:
        return tokens.open_token_store(self.path).read_records()

    def _write_tokens(self, records: tokens.Records) -> None:
        store = tokens.open_token_store(self.path)
        write_durably(store.path, store.encode_records(records).encode(), 0o600)
