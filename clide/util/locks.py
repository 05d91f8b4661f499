"""An exclusive lock, between processes, on an existing directory or file."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

if sys.platform == "win32":
    import tempfile
    from hashlib import sha256

    @contextmanager
    def acquire_lock(path: str | os.PathLike[str], *, required: bool = True) -> Iterator[None]:
        """Uses a lock file: Windows cannot lock a directory, and its file locks block readers."""
        from filelock import FileLock  # Slow to import.

        digest = sha256(os.fsencode(os.path.realpath(path))).hexdigest()[:16]
        with FileLock(os.path.join(tempfile.gettempdir(), f"clide-{digest}.lock")):
            yield

else:
    import fcntl

    @contextmanager
    def acquire_lock(path: str | os.PathLike[str], *, required: bool = True) -> Iterator[None]:
        """Block until `path` is locked. Unless `required`, continue where flock(2) is unsupported.

        filelock is not used here: it must create a file, so it would fail on a full disk.
        """
        fd = os.open(path, os.O_RDONLY)
        try:
            try:
                fcntl.flock(fd, fcntl.LOCK_EX)
            except OSError:
                if required:
                    raise
            yield
        finally:
            os.close(fd)
