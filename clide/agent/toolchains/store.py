"""The directory of installed environments. All of it can be installed again, so backups omit it.

An environment holds its own absolute path, so it is populated in place, and counts as installed
only once it has a marker file.
"""

import fcntl
import os
import pwd
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from clide.runtime import paths
from clide.util import console
from clide.util.errors import ClideError

MARKER_NAME = ".installed"
_download_denial: ContextVar[str] = ContextVar("download_denial", default="")


class NotInstalledError(ClideError):
    """A download is necessary, and `forbid_downloads` is in effect."""


def forbid_downloads(message: str) -> None:
    """From now on, raise NotInstalledError with `message` instead of installing anything."""
    _download_denial.set(message)


def require_download_permission() -> None:
    if message := _download_denial.get():
        raise NotInstalledError(message)


def get_home_directory() -> Path:
    """Ignores HOME, which test suites often point to a temporary directory."""
    return Path(pwd.getpwuid(os.getuid()).pw_dir)


def get_store_directory() -> Path:
    return get_home_directory() / paths.TOOLCHAIN_STORE_IN_HOME


def get_environment_directory(name: str) -> Path:
    return get_store_directory() / "environments" / name


def is_installed(directory: Path) -> bool:
    return (directory / MARKER_NAME).exists()


def list_environments() -> list[Path]:
    markers = get_store_directory().glob(f"environments/*/{MARKER_NAME}")
    return sorted(marker.parent for marker in markers)


def create_environment(name: str, populate: Callable[[Path], object]) -> Path:
    """Return the environment `name`. If it is not installed, call `populate` on its directory."""
    directory = get_environment_directory(name)
    if is_installed(directory):
        return directory
    require_download_permission()
    _remove_abandoned_environments()
    with _lock_environment(name, should_wait=True):
        if not is_installed(directory):
            _remove_tree(directory)
            try:
                directory.mkdir(parents=True)
                populate(directory)
                (directory / MARKER_NAME).touch()
            except BaseException:
                _remove_tree(directory)
                raise
    return directory


def remove_environment(directory: Path) -> None:
    with _lock_environment(directory.name, should_wait=True):
        (directory / MARKER_NAME).unlink(missing_ok=True)
        clear_launch_cache()
        _remove_tree(directory)


def clear_launch_cache() -> None:
    _remove_tree(get_store_directory() / "launch")


def _remove_abandoned_environments() -> None:
    """Delete what a killed installer left. A running one holds its lock."""
    for directory in get_store_directory().glob("environments/*"):
        if not is_installed(directory):
            with suppress(BlockingIOError), _lock_environment(directory.name, should_wait=False):
                if not is_installed(directory):
                    _remove_tree(directory)


@contextmanager
def _lock_environment(name: str, *, should_wait: bool) -> Iterator[None]:
    lock_directory = get_store_directory() / "locks"
    lock_directory.mkdir(parents=True, exist_ok=True)
    with open(lock_directory / name, "a") as lock_file:
        try:
            fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if not should_wait:
                raise
            console.print_message(f"Waiting for another process that is installing {name}.")
            fcntl.flock(lock_file, fcntl.LOCK_EX)
        yield


def _remove_tree(directory: Path) -> None:
    # Python's site-packages is read-only.
    for parent, _, _ in os.walk(directory):
        with suppress(OSError):
            os.chmod(parent, 0o700)
    shutil.rmtree(directory, ignore_errors=True)
