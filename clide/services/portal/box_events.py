"""Lets a page detect the events that end every program: a restart of the box, and a halt."""

import secrets
from contextlib import suppress
from pathlib import Path

from clide.runtime import paths
from clide.util.atomic_files import write_atomically

BOOT_ID_HEADER = "Clide-Boot-Id"


def ensure_boot_id(scratch_directory: Path) -> str:
    """Return a random id that outlasts the portal's process. Each boot empties the directory."""
    file = scratch_directory / "boot-id"
    with suppress(FileNotFoundError):
        return file.read_text()
    boot_id = secrets.token_hex(8)
    with suppress(OSError):  # A full file system must not stop the portal from starting.
        write_atomically(file, boot_id.encode())
    return boot_id


def read_last_halt_time() -> float | None:
    try:
        status = paths.HALT_RECORD.stat()
    except FileNotFoundError:
        return None
    return status.st_mtime if status.st_size else None
