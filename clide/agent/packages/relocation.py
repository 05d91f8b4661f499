"""Makes files that were built for /usr and /etc work from /pkg and /cfg.

The new names have the length of the old ones, so a path can be replaced even inside an executable.
A path is replaced only if it is in the tree and not in the image.
"""

import mmap
import os
import re
from collections.abc import Callable, Iterable
from functools import cache, partial
from pathlib import Path

from clide.runtime import paths

_NEW_DIRECTORIES = {"usr": str(paths.PACKAGES), "etc": str(paths.PACKAGE_CONFIG)}
_MERGED_DIRECTORIES = ("bin", "sbin", "lib")
# The lookbehind skips the end of a longer path, but not `-I/usr/include`.
_ABSOLUTE_PATH = re.compile(rb"/(?<!\w\w/)(?:usr|etc)(?:/[\w+@-][\w.+@-]*)+")
# Files that join a path from parts: the pattern's last group is replaced whatever follows it.
_PREFIXES_BY_FILE = (
    (re.compile(r"\.pc$"), re.compile(rb"(?:=|-[IL])\s*\"?(/usr)\b")),
    (re.compile(r"^usr/bin/.*-config$"), re.compile(rb"\b(?:prefix|dir)=[\"']?(/usr)\b")),
    # The directory of xkbcomp.
    (re.compile(r"^usr/bin/Xvfb$"), re.compile(rb"\0(/usr)/bin\0")),
)
_HEADER_BYTES = 4096


def normalize_path(path: str) -> str:
    """Return `path` relative to the root, with /bin, /sbin and /lib below /usr."""
    relative_path = os.path.normpath(path).lstrip("/")
    is_merged = relative_path.partition("/")[0] in _MERGED_DIRECTORIES
    return f"usr/{relative_path}" if is_merged else relative_path


def get_installed_path(relative_path: str) -> str:
    directory, _, remainder = relative_path.partition("/")
    return f"{_NEW_DIRECTORIES[directory]}/{remainder}"


def relocate_files(tree: Path, relative_paths: Iterable[str], image: Path = Path("/")) -> None:
    """Edit newly unpacked files in place."""
    is_relocated = cache(partial(_is_only_in_tree, tree, image))
    for relative_path in relative_paths:
        if (tree / relative_path).is_symlink():
            _relocate_symlink(tree, image, relative_path)
        elif not relative_path.startswith("usr/share/doc/"):
            _relocate_content(tree / relative_path, relative_path, is_relocated)


def _is_only_in_tree(tree: Path, image: Path, relative_path: str) -> bool:
    """The first component that the image lacks decides, since the rest may be a template."""
    components = relative_path.split("/")
    for length in range(2, len(components) + 1):
        prefix = "/".join(components[:length])
        if not os.path.lexists(image / prefix):
            if prefix.endswith("-"):  # The program appends a version.
                return any(tree.glob(f"{prefix}*")) and not any(image.glob(f"{prefix}*"))
            return os.path.lexists(tree / prefix)
    return False


def _relocate_content(path: Path, relative_path: str, is_relocated: Callable[[str], bool]) -> None:
    with path.open("r+b") as file:
        header = file.read(_HEADER_BYTES)
        # Other binary formats may have checksums.
        if not header or (b"\0" in header and not header.startswith(b"\x7fELF")):
            return
        with mmap.mmap(file.fileno(), 0) as content:
            offsets = [
                match.start()
                for match in _ABSOLUTE_PATH.finditer(content)
                if is_relocated(match[0][1:].decode())
            ]
            for name_pattern, prefix_pattern in _PREFIXES_BY_FILE:
                if name_pattern.search(relative_path):
                    offsets += [match.start(1) for match in prefix_pattern.finditer(content)]
            for offset in set(offsets):
                directory = content[offset + 1 : offset + 4].decode()
                content[offset : offset + 4] = _NEW_DIRECTORIES[directory].encode()


def _relocate_symlink(tree: Path, image: Path, relative_path: str) -> None:
    link = tree / relative_path
    target = normalize_path(os.path.join("/", os.path.dirname(relative_path), link.readlink()))
    if os.path.lexists(tree / target) and not (image / target).is_file():
        new_target = os.path.relpath(tree / target, link.parent)
    else:
        # The image may have another patch release: libz.so.1.3.1 is then found as libz.so.1.
        soname = re.sub(r"(\.so\.\d+)[.\d]+$", r"\1", target)
        new_target = str(image / (target if (image / target).exists() else soname))
        if not os.path.exists(new_target) and target.partition("/")[0] in _NEW_DIRECTORIES:
            new_target = get_installed_path(target)  # A later package may provide it.
    link.unlink()
    link.symlink_to(new_target)
