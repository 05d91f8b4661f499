"""Reads untrusted zip archives."""

import io
import re
import stat
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

from clide.lib.chat.attachment_limits import (
    MAX_EXTRACTED_BYTES,
    MAX_ZIP_MEMBER_COUNT,
    MAX_ZIP_PATH_DEPTH,
)
from clide.util.errors import InvalidInputError
from clide.util.sizes import MIB

_CORRUPTION_ERRORS = (
    BadZipFile,
    EOFError,
    NotImplementedError,
    OverflowError,
    ValueError,
    zlib.error,
)
_ENCRYPTED_FLAG, _UTF8_FLAG = 0x1, 0x800
_TOO_MANY_MEMBERS_MESSAGE = f"The zips contain over {MAX_ZIP_MEMBER_COUNT:,} members. Remove some."


class CorruptMemberError(Exception):
    pass


@dataclass(frozen=True)
class ZipMember:
    parent_components: tuple[str, ...]
    name: str
    info: ZipInfo


class _BoundedZipBuffer(io.BytesIO):
    """Limits the member count early: zipfile would take seconds to parse a million entries."""

    is_parsed = False

    def read(self, size: int | None = -1, /) -> bytes:
        data = super().read(size)
        if not self.is_parsed and data.count(b"PK\x01\x02") > MAX_ZIP_MEMBER_COUNT:
            raise InvalidInputError(_TOO_MANY_MEMBERS_MESSAGE)
        return data


class ZipArchive:
    def __init__(self, data: bytes) -> None:
        source = _BoundedZipBuffer(data)
        self._zip = ZipFile(source)
        source.is_parsed = True
        self.entry_count = len(self._zip.infolist())
        content_entries = [
            (info, path) for info in self._zip.infolist() if _is_content(path := _decode_path(info))
        ]
        self.members = [
            member for info, path in content_entries if (member := _parse_member(info, path))
        ]
        self.has_skipped_members = len(self.members) < len(content_entries)

    @classmethod
    def from_attachment(cls, name: str, data: bytes) -> "ZipArchive | None":
        """Detects a zip by its extension, since a .docx or .jar file is also a zip."""
        if name.lower().endswith(".zip"):
            with suppress(*_CORRUPTION_ERRORS):
                return cls(data)
        return None

    @property
    def directories(self) -> set[tuple[str, ...]]:
        paths = {member.parent_components for member in self.members}
        return {path[: depth + 1] for path in paths for depth in range(len(path))}

    def read_member(self, member: ZipMember) -> Iterator[bytes]:
        """Yields at most the declared size: zipfile stops there and reports a checksum error."""
        try:
            with self._zip.open(member.info) as file:
                while chunk := file.read(MIB):
                    yield chunk
        except _CORRUPTION_ERRORS:
            raise CorruptMemberError from None


def validate_extraction_limits(archives: Sequence[ZipArchive]) -> None:
    if (
        sum(archive.entry_count for archive in archives) > MAX_ZIP_MEMBER_COUNT
        or sum(len(archive.directories) for archive in archives) > MAX_ZIP_MEMBER_COUNT
    ):
        raise InvalidInputError(_TOO_MANY_MEMBERS_MESSAGE)
    sizes = (member.info.file_size for archive in archives for member in archive.members)
    if sum(sizes) > MAX_EXTRACTED_BYTES:
        raise InvalidInputError(
            f"The zips expand to over {MAX_EXTRACTED_BYTES // MIB} MiB."
            " Copy them into the project instead."
        )


def _decode_path(info: ZipInfo) -> str:
    path = info.filename
    if not info.flag_bits & _UTF8_FLAG:
        with suppress(UnicodeError):  # Finder writes UTF-8 without setting the flag.
            path = path.encode("cp437").decode()
    return path.replace("\\", "/")  # PowerShell writes backslashes.


def _is_content(path: str) -> bool:
    return not path.startswith("__MACOSX/") and path.rpartition("/")[2] not in ("", ".DS_Store")


def _parse_member(info: ZipInfo, path: str) -> ZipMember | None:
    components = [component for component in path.split("/") if component not in ("", ".")]
    is_extractable = (
        0 < len(components) <= MAX_ZIP_PATH_DEPTH
        and ".." not in components
        and not re.match(r"/|[A-Za-z]:/", path)
        and stat.S_IFMT(info.external_attr >> 16) in (0, stat.S_IFREG)
        and not info.flag_bits & _ENCRYPTED_FLAG
        # zipfile does not limit the memory that other compression methods use.
        and info.compress_type in (ZIP_STORED, ZIP_DEFLATED)
    )
    return ZipMember(tuple(components[:-1]), components[-1], info) if is_extractable else None
