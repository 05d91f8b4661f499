"""Parses the paths in git's index, as specified by gitformat-index(5). Git is never run on it."""

from contextlib import suppress

_STAT_BYTES = 40
_EXTENDED_FLAG = 0x4000
_NAME_LENGTH_MASK = 0xFFF
_HASH_BYTES = (20, 32)
_PATH_OVERHEAD_BYTES = 100


def parse_tracked_paths(index: bytes, max_bytes: int) -> list[bytes]:
    """Raise ValueError if `index` is invalid, or its paths need over `max_bytes` of memory."""
    for hash_bytes in _HASH_BYTES:
        with suppress(ValueError, IndexError):
            return _parse_entries(index, hash_bytes, max_bytes)
    raise ValueError("The git index is invalid or too large.")


def estimate_memory_bytes(path: bytes) -> int:
    return len(path) + _PATH_OVERHEAD_BYTES


def _parse_entries(index: bytes, hash_bytes: int, remaining_bytes: int) -> list[bytes]:
    version, entry_count = int.from_bytes(index[4:8]), int.from_bytes(index[8:12])
    if index[:4] != b"DIRC" or version not in (2, 3, 4):
        raise ValueError
    paths, path, start = [], b"", 12
    for _ in range(entry_count):
        offset = start + _STAT_BYTES + hash_bytes
        flags = int.from_bytes(index[offset : offset + 2])
        offset += 4 if flags & _EXTENDED_FLAG else 2
        prefix = b""
        if version == 4:
            strip_length, offset = _parse_varint(index, offset)
            prefix = path[: len(path) - strip_length]
        end = index.index(0, offset)
        path = prefix + index[offset:end]
        remaining_bytes -= estimate_memory_bytes(path)
        if remaining_bytes < 0 or len(path) != flags & _NAME_LENGTH_MASK:
            raise ValueError
        paths.append(path)
        start = end + 1 if version == 4 else start + (end - start + 8) // 8 * 8
    return paths


def _parse_varint(index: bytes, offset: int) -> tuple[int, int]:
    value = index[offset] & 0x7F
    if index[offset] & 0x80:
        offset += 1
        value = (value + 1) << 7 | index[offset]
    return value, offset + 1
