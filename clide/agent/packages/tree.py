"""The directory that holds what is installed, with its manifest.

A change is made in a copy of hard links, which then replaces the directory in one rename. So files
in the copy may be added and unlinked, but never rewritten.
"""

import ctypes
import errno
import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TypedDict

from clide.agent.toolchains import store
from clide.runtime import paths
from clide.util import locks
from clide.util.atomic_files import write_atomically
from clide.util.errors import StorageError

_MANIFEST_NAME = "manifest.json"
_AT_FDCWD = -100
_RENAME_EXCHANGE = 2


class DebianPackage(TypedDict):
    version: str
    # Relative to the tree.
    files: list[str]


class CondaPackage(TypedDict):
    version: str
    prefix: str
    commands: list[str]


@dataclass
class Manifest:
    # The Debian packages that were asked for, each with the version that apt selected.
    requested: dict[str, str] = field(default_factory=dict)
    # Those and their dependencies, without what the image has.
    debian: dict[str, DebianPackage] = field(default_factory=dict)
    conda: dict[str, CondaPackage] = field(default_factory=dict)
    # Of the image that `debian` was resolved and relocated against.
    image_digest: str = ""

    @property
    def is_for_other_image(self) -> bool:
        return bool(self.requested) and self.image_digest != read_image_digest()


def read_image_digest() -> str:
    return paths.IMAGE_PACKAGES_DIGEST.read_text().strip()


def get_tree_directory() -> Path:
    return store.get_home_directory() / paths.PACKAGE_TREE_IN_HOME


def read_manifest() -> Manifest:
    directory = get_tree_directory()
    try:
        return Manifest(**json.loads((directory / _MANIFEST_NAME).read_bytes()))
    except FileNotFoundError:
        return Manifest()
    except (ValueError, TypeError):
        raise StorageError(
            f"{directory / _MANIFEST_NAME} is corrupt."
            f" Delete {directory}, and install the packages again."
        ) from None


@contextmanager
def lock_tree() -> Iterator[None]:
    """Also deletes the work directories of killed installers."""
    parent = get_tree_directory().parent
    parent.mkdir(parents=True, exist_ok=True)
    with locks.acquire_lock(parent):
        for directory in parent.glob("work-*"):
            shutil.rmtree(directory, ignore_errors=True)
        yield


@contextmanager
def edit_tree(manifest: Manifest) -> Iterator[Path]:
    """Yield a copy of the tree, whose parent is scratch space. The caller holds the lock.

    If the block succeeds, the copy replaces the tree, with `manifest` as the block left it.
    """
    directory = get_tree_directory()
    directory.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="work-", dir=directory.parent) as work_directory:
        copy = Path(work_directory, "tree")
        _link_directory(directory, copy)
        yield copy
        write_atomically(copy / _MANIFEST_NAME, json.dumps(asdict(manifest)).encode())
        _exchange_directories(copy, directory)


def _link_directory(source: Path, destination: Path) -> None:
    destination.mkdir()
    for entry in os.scandir(source):
        if entry.is_dir(follow_symlinks=False):
            _link_directory(source / entry.name, destination / entry.name)
        else:
            os.link(entry, destination / entry.name, follow_symlinks=False)


def _exchange_directories(source: Path, destination: Path) -> None:
    renameat2 = ctypes.CDLL(None, use_errno=True).renameat2
    if renameat2(_AT_FDCWD, bytes(source), _AT_FDCWD, bytes(destination), _RENAME_EXCHANGE) == 0:
        return
    if (error_number := ctypes.get_errno()) != errno.EINVAL:
        raise OSError(error_number, os.strerror(error_number), str(destination))
    # NFS has no such flag.
    destination.rename(source.with_name("previous"))
    source.rename(destination)
