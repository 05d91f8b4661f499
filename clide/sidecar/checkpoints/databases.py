"""Finds the files that make up one database, which are saved and restored together."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from clide.lib.checkpoints.manifest import Entry, Manifest, is_in_git, is_within, iter_ancestors
from clide.lib.workspace.workspace import Workspace

# The suffix of a companion file, and the suffix that its primary file has instead.
_COMPANION_SUFFIXES = (
    (b"-wal", b""),  # SQLite
    (b"-shm", b""),
    (b"-journal", b""),
    (b".wal", b""),  # DuckDB
    (b"lock.mdb", b"data.mdb"),  # LMDB
    (b"-log.db", b".db"),  # LiteDB
    (b"_log.ldf", b".mdf"),  # SQL Server
    (b".dir", b".dat"),  # dbm
    (b".dir", b".pag"),
    (b".shx", b".shp"),  # Shapefile
    (b".dbf", b".shp"),
)
# These hold locks, change through mmap, and are rebuilt by the first process that opens them.
_VOLATILE_SUFFIXES = (b"-shm", b"lock.mdb")
_DATABASE_SUFFIXES = (b".db", b".sqlite", b".sqlite3", b".duckdb", b".mdb", b".realm", b".bolt")
# A file that marks its directory as one database, and a sibling that must exist as well.
_DIRECTORY_MARKERS = {
    b"/PG_VERSION": b"global",  # PostgreSQL
    b"/ibdata1": b"ibdata1",  # MySQL, MariaDB
    b"/WiredTiger": b"WiredTiger",  # MongoDB
    b"/CURRENT": b"LOCK",  # LevelDB, RocksDB, Pebble
    b"/KEYREGISTRY": b"MANIFEST",  # Badger
    b"/appendonly.aof.manifest": b"appendonly.aof.manifest",  # Redis
}
_SQLITE_MAGIC = b"SQLite format 3\0"
_SQLITE_MIN_PAGE_BYTES = 512
_ANY_COMPANION_SUFFIX = tuple(suffix for suffix, _ in _COMPANION_SUFFIXES)
_ANY_SUFFIX = (*_ANY_COMPANION_SUFFIX, *_DATABASE_SUFFIXES, *_DIRECTORY_MARKERS)


@dataclass
class Database:
    """`path` is the primary file or the directory. `members` includes skipped paths."""

    path: bytes
    is_directory: bool = False
    members: set[bytes] = field(default_factory=set)


def find_databases(
    workspace: Workspace, current: Manifest, base: Manifest, *, trust_new_markers: bool
) -> list[Database]:
    """Return the databases in either manifest.

    Without `trust_new_markers`, a directory that is not a database in `base` never counts as one,
    so that a marker file cannot group its source files with a file that undo cannot restore.
    """
    paths = {*current.entries, *current.skipped, *base.entries, *base.skipped}
    candidates = [path for path in paths if path.endswith(_ANY_SUFFIX) and not is_in_git(path)]
    directories = set(_find_directories(candidates, base)) | {
        directory
        for directory in _find_directories(candidates, current)
        if trust_new_markers or directory not in base.entries
    }
    databases = {
        directory: Database(directory, is_directory=True)
        for directory in directories
        if not is_within(os.path.dirname(directory), directories)
    }
    prefixes = tuple(directory + b"/" for directory in databases)
    for path in paths if prefixes else ():
        if path.startswith(prefixes):
            databases[next(p for p in iter_ancestors(path) if p in databases)].members.add(path)

    def is_file(path: bytes) -> bool:
        entries = [
            manifest.entries[path] for manifest in (current, base) if path in manifest.entries
        ]
        return path in paths and not any(entry.is_directory for entry in entries)

    primaries = {path for path in candidates if path.endswith(_DATABASE_SUFFIXES)}
    primaries.update(primary for path in candidates for primary in list_primary_paths(path))
    primaries.update(
        path
        for path, entry in current.entries.items()
        if _may_be_sqlite(entry) and not entry.has_same_content(base.entries.get(path))
        if is_sqlite(workspace, path)
    )
    grouped: set[bytes] = set()
    for path in sorted(primaries, key=len):
        if is_file(path) and path not in grouped and not path.startswith(prefixes):
            members = set(filter(is_file, [path, *list_companion_paths(path)])) - grouped
            databases[path] = Database(path, members=members)
            grouped |= members
    return list(databases.values())


def list_primary_paths(companion_path: bytes) -> list[bytes]:
    if not companion_path.endswith(_ANY_COMPANION_SUFFIX):
        return []
    return [
        companion_path.removesuffix(suffix) + primary_suffix
        for suffix, primary_suffix in _COMPANION_SUFFIXES
        if companion_path.endswith(suffix)
    ]


def list_companion_paths(primary_path: bytes) -> list[bytes]:
    return [
        primary_path.removesuffix(primary_suffix) + suffix
        for suffix, primary_suffix in _COMPANION_SUFFIXES
        if primary_path.endswith(primary_suffix)
    ]


def is_volatile(path: bytes) -> bool:
    return path.endswith(_VOLATILE_SUFFIXES)


def is_sqlite(workspace: Workspace, path: bytes) -> bool:
    with suppress(OSError), workspace.open_file(path) as file:
        return file.read(len(_SQLITE_MAGIC)) == _SQLITE_MAGIC
    return False


def _may_be_sqlite(entry: Entry) -> bool:
    return entry.size > 0 and entry.size % _SQLITE_MIN_PAGE_BYTES == 0


def _find_directories(candidates: Iterable[bytes], manifest: Manifest) -> Iterator[bytes]:
    for path in candidates:
        directory, name = os.path.split(path)
        if directory and (sibling := _DIRECTORY_MARKERS.get(b"/" + name)):
            required_paths = (path, os.path.join(directory, sibling))
            if all(
                required in manifest.entries or required in manifest.skipped
                for required in required_paths
            ):
                yield directory
