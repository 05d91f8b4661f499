"""Prints the log's matching lines, oldest first. `clide log` runs this in the box."""

import json
import os
import select
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import islice, takewhile
from pathlib import Path
from typing import BinaryIO

from clide.lib.audit_log import log_file
from clide.runtime import paths

_BLOCK_BYTES = 1 << 18
_POLL_SECONDS = 0.1
_TIME_PREFIX = b'"time":"'


@dataclass(frozen=True)
class Query:
    """`since` is a timestamp in the log's format, and `host` a glob for the name or address."""

    last: int | None = None
    follow: bool = False
    since: str = ""
    host: str | None = None
    event: str | None = None
    verdict: str | None = None
    port: int | None = None

    def is_recent(self, line: bytes) -> bool:
        return not self.since or line.partition(_TIME_PREFIX)[2] >= self.since.encode()

    def create_matcher(self) -> Callable[[bytes], bool]:
        fields = {"event": self.event, "verdict": self.verdict, "port": self.port}
        expected_fields = {name: value for name, value in fields.items() if value is not None}
        # A substring check skips most lines without parsing them.
        required_substrings = [
            f'"{name}":{json.dumps(value)}'.encode() for name, value in expected_fields.items()
        ]
        if self.host and "[" not in self.host:
            required_substrings += [
                part.encode() for part in self.host.replace("?", "*").split("*")
            ]

        def is_match(line: bytes) -> bool:
            for substring in required_substrings:
                if substring not in line:
                    return False
            try:
                event = json.loads(line)
            except ValueError:  # A power failure can truncate a line.
                return False
            hosts = (event.get(field, "") for field in ("name", "address", "client"))
            return expected_fields.items() <= event.items() and (
                not self.host or any(fnmatchcase(host, self.host) for host in hosts)
            )

        return is_match


def read_events(
    directory: Path, query: Query, wait_for_events: Callable[[], bool]
) -> Iterator[bytes]:
    """With `query.follow`, wait at the end of the log while `wait_for_events` returns true."""
    is_match = query.create_matcher()
    with ExitStack() as stack:
        files = _open_log_files(directory, stack)
        end_offsets = [_find_last_line_end(file) for file in files]
        file_ranges = list(zip(files, end_offsets, strict=True))
        if query.last is None:
            lines = (
                line
                for file, end in reversed(file_ranges)
                for line in _read_lines_forward(file, end)
            )
            yield from filter(is_match, filter(query.is_recent, lines))
        else:
            lines = (line for file, end in file_ranges for line in _read_lines_backward(file, end))
            newest = islice(filter(is_match, takewhile(query.is_recent, lines)), query.last)
            yield from reversed(list(newest))
        if query.follow:
            yield from filter(
                is_match,
                _follow_log(directory, file_ranges[0] if file_ranges else None, wait_for_events),
            )


def _open_log_files(directory: Path, stack: ExitStack) -> list[BinaryIO]:
    """Newest first, so that a concurrent rotation can repeat a file but not skip one."""
    files: dict[int, BinaryIO] = {}
    for path in log_file.list_log_files(directory):
        with suppress(FileNotFoundError):
            file = stack.enter_context(path.open("rb"))
            files.setdefault(_get_inode(file), file)
    return list(files.values())


def _get_inode(file: BinaryIO) -> int:
    return os.fstat(file.fileno()).st_ino


def _find_last_line_end(file: BinaryIO) -> int:
    start = file.seek(max(0, file.seek(0, os.SEEK_END) - _BLOCK_BYTES))
    return start + file.read(_BLOCK_BYTES).rfind(b"\n") + 1


def _read_lines_forward(file: BinaryIO, end: int, start: int = 0) -> Iterator[bytes]:
    file.seek(start)
    while start < end and (line := file.readline()):
        start += len(line)
        yield line.removesuffix(b"\n")


def _read_lines_backward(file: BinaryIO, end: int) -> Iterator[bytes]:
    partial_line = b""
    while end:
        start = file.seek(max(0, end - _BLOCK_BYTES))
        partial_line, *lines = (file.read(end - start) + partial_line).split(b"\n")
        yield from filter(None, reversed(lines))
        end = start
    if partial_line:
        yield partial_line


def _follow_log(
    directory: Path, newest: tuple[BinaryIO, int] | None, wait_for_events: Callable[[], bool]
) -> Iterator[bytes]:
    inode, position = (_get_inode(newest[0]), newest[1]) if newest else (None, 0)
    while wait_for_events():
        with ExitStack() as stack:
            unread = []
            for file in _open_log_files(directory, stack):
                unread.append(file)
                if _get_inode(file) == inode:
                    break
            for file in reversed(unread):
                start = position if _get_inode(file) == inode else 0
                inode, position = _get_inode(file), _find_last_line_end(file)
                yield from _read_lines_forward(file, position, start)


def _poll_client() -> bool:
    """Return whether the client is connected. The engine closes stdin, but sends no signal."""
    sys.stdout.flush()
    return not select.select([sys.stdin], [], [], _POLL_SECONDS)[0]


def print_events(query_json: str) -> None:
    for line in read_events(paths.AUDIT, Query(**json.loads(query_json)), _poll_client):
        sys.stdout.buffer.write(line + b"\n")
