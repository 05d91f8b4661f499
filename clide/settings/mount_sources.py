"""The checks of a mount's source that both `clide up` and the boot make."""

import os
import re
from collections import deque
from contextlib import suppress
from pathlib import Path

from clide.util.errors import InvalidSettingsError, quote_text

# These hold credentials, sockets or devices. macOS has them below /private.
SYSTEM_DIRECTORY = re.compile(
    r"(/private)?(/(var/)?tmp|/var/lib|(/(boot|dev|etc|proc|run|sys|var/run"
    r"|var/lib/(docker|containerd|containers|kubelet))(/.*)?))"
)
_HOME_SETTINGS_NAMES = ("appdata", "library", "snap")


def is_settings_name(name: str) -> bool:
    """`name` is that of a directory in a home directory."""
    return name.startswith(".") or name.casefold() in _HOME_SETTINGS_NAMES


def require_no_special_file(directory: Path, max_entry_count: int) -> None:
    """Search breadth first, so that `max_entry_count` leaves out only the deepest entries."""
    queue, entry_count = deque([str(directory)]), 0
    while queue and entry_count < max_entry_count:
        with suppress(OSError), os.scandir(queue.popleft()) as entries:
            for entry in entries:
                entry_count += 1
                if entry.is_dir(follow_symlinks=False):
                    queue.append(entry.path)
                elif not (entry.is_symlink() or entry.is_file()):
                    raise InvalidSettingsError(
                        f"{quote_text(entry.path, 200)} is a socket, pipe or device, which even a"
                        " read-only mount leaves usable. Remove it, or mount a directory without"
                        " it."
                    )
