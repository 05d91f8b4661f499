"""The manifest of the workspace at one time. Paths are relative bytes; the root's is empty."""

import os
import stat
import zlib
from collections.abc import Container, Iterator

import msgspec

# Why a path is skipped. These strings are stored in manifests.
SKIP_GENERATED = "dependencies or build output"
SKIP_LISTED = "listed in CLIDE_CHECKPOINT_SKIP"
SKIP_TOO_LARGE = "too large"
SKIP_OVER_CAPACITY = "more than CLIDE_CHECKPOINT_SIZE has room for"
SKIP_UNREADABLE = "unreadable"
SKIP_SPECIAL_FILE = "a socket, pipe or device"
SKIP_TOO_DEEP = "nested too deeply"
SKIP_BUSY_DATABASE = "part of a database that was being written"


class Entry(msgspec.Struct, array_like=True, gc=False, omit_defaults=True):
    mode: int
    size: int = 0
    # A file's SHA-256, empty until it has been read, or a symlink's target.
    content: bytes = b""
    # A file is not read again while this is unchanged. 0 never matches.
    stat_hash: int = 0
    # The offset of the content in the store's stream, or -1.
    offset: int = -1
    acls: dict[str, bytes] | None = None

    @property
    def is_file(self) -> bool:
        return stat.S_ISREG(self.mode)

    @property
    def is_directory(self) -> bool:
        return stat.S_ISDIR(self.mode)

    @property
    def is_unstored(self) -> bool:
        return self.offset < 0 and self.is_file

    @property
    def is_lost(self) -> bool:
        """Whether corruption of the store has destroyed the content of this checkpoint entry."""
        return self.offset < 0 and self.size > 0

    def has_same_content(self, other: "Entry | None") -> bool:
        return other is not None and self.mode == other.mode and self.content == other.content


class Manifest(msgspec.Struct):
    entries: dict[bytes, Entry] = {}
    skipped: dict[bytes, str] = {}

    def has_same_entries(self, other: "Manifest") -> bool:
        other_entries = other.entries
        return (
            len(self.entries) == len(other_entries)
            and self.skipped == other.skipped
            and all(
                entry.has_same_content(other_entries.get(path))
                and entry.acls == other_entries[path].acls
                for path, entry in self.entries.items()
            )
        )

    def get_git_contents(self) -> dict[bytes, bytes]:
        return {path: entry.content for path, entry in self.entries.items() if is_in_git(path)}

    def to_bytes(self) -> bytes:
        return zlib.compress(msgspec.msgpack.encode(self), 1)

    @classmethod
    def from_bytes(cls, data: bytes) -> "Manifest":
        return msgspec.msgpack.decode(zlib.decompress(data), type=cls)


def hash_stat(file_stat: os.stat_result) -> int:
    return hash((file_stat.st_ino, file_stat.st_size, file_stat.st_mtime_ns, file_stat.st_ctime_ns))


def iter_ancestors(path: bytes) -> Iterator[bytes]:
    """Yield `path`, then each of its parent directories up to the root."""
    while path:
        yield path
        path = path.rpartition(b"/")[0]
    yield b""


def is_within(path: bytes, roots: Container[bytes]) -> bool:
    return any(ancestor in roots for ancestor in iter_ancestors(path))


def is_in_git(path: bytes) -> bool:
    return b"/.git/" in b"/" + path


def format_path(path: bytes) -> str:
    return os.fsdecode(path) or "."
