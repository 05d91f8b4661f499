"""A versioned file of named records."""

import logging
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Generic, Literal, TypeVar

import msgspec

from clide.util.errors import ClideError, InvalidInputError, StorageError, escape_text, quote_text
from clide.util.file_versions import FileVersion, get_file_version

Record = TypeVar("Record")

log = logging.getLogger(__name__)


class _StoreFile(msgspec.Struct, Generic[Record]):
    version: Literal[1]
    records: dict[str, Record]


def validate_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._@-]{0,63}", name):
        raise InvalidInputError(
            f"Invalid name {quote_text(name)}. Use up to 64 letters, digits and ._@-, starting"
            " with a letter or digit."
        )
    return name


class RecordStore(Generic[Record]):
    def __init__(
        self,
        path: Path,
        record_type: type[Record],
        remove_command: str = "docker compose exec web rm",
    ) -> None:
        self.path = path
        self._remove_command = remove_command
        self._schema = _StoreFile[record_type]  # type: ignore[valid-type]
        self._loaded_version: FileVersion = ()
        self._reported_version: FileVersion = ()
        self._records: dict[str, Record] = {}

    def read_records(self) -> dict[str, Record]:
        try:
            return msgspec.json.decode(self.path.read_bytes(), type=self._schema).records
        except FileNotFoundError:
            return {}
        except OSError as error:
            raise StorageError(
                f"Cannot read {escape_text(str(self.path))} ({error.strerror}), so none of its"
                " records can authenticate. Check its path and permissions."
            ) from None
        except (ValueError, msgspec.DecodeError, RecursionError):
            raise StorageError(
                f"{self.path} is corrupt or from a newer clide, so none of its records can"
                f" authenticate. Restore it, or reset it with `{self._remove_command}"
                f" {self.path}`."
            ) from None

    def get_cached_records(self) -> Mapping[str, Record]:
        """Reread the file only if it has changed.

        A corrupt file has no records, and is logged once.
        """
        if (file_version := get_file_version(self.path)) != self._loaded_version:
            try:
                self._records, self._loaded_version = self.read_records(), file_version
            except ClideError as error:
                if file_version != self._reported_version:
                    log.error("%s", error)
                self._reported_version = file_version
                return {}
        return self._records

    def encode_records(self, records: Mapping[str, Record]) -> str:
        return msgspec.json.encode(_StoreFile(1, dict(records))).decode()
