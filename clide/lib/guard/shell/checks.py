"""Denial rules for destructive programs and operands."""

import os
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase

from clide.lib.guard import redaction
from clide.lib.guard.context import WORKSPACE, GuardDenialError
from clide.lib.guard.shell.markers import (
    MARKERS_TO_GLOB,
    OPEN_BRACKET,
    QUESTION_MARK,
    RECURSIVE_GLOB,
    STAR,
    UNKNOWN,
)
from clide.lib.guard.shell.options import Options
from clide.lib.guard.shell.state import ShellState

_DISK_DEVICE_PATTERN = (
    r"/dev/(?:(?:[shv]|xv)d[a-z\1-\3]|nvme|mmcblk|loop[\d\1-\3]|dm-|md[\d/]|nbd|r?disk|mapper/"
    r"|block/|root$)"
)
# A project's own script may be named mkfs.py.
_MKFS_PATTERN = r"mkfs(?:\.(?!(?:sh|bash|py|js|ts|pl|rb)$).+)?|mke2fs|mkswap|mkdosfs|mkntfs"
_HELP_ARGUMENTS = (["--help"], ["-h"], ["--version"], ["-V"])
_DOWNLOAD_OUTPUT_OPTIONS = {"curl": "-o --output", "wget": "-O --output-document"}
_RSYNC_VALUE_OPTIONS = "-e -f --rsh --filter --exclude --include --exclude-from --include-from"
_OVERWRITING_PROGRAMS = ("tee", "shred", "blkdiscard", "truncate")
_PARTITIONING_PROGRAMS = ("fdisk", "sfdisk", "cfdisk", "gdisk", "sgdisk", "parted")
_FORK_LOOP_PATTERN = (
    r"\s*(?:fork while (?:fork|1)|loop ?\{ ?fork|import os[\s;]*while (?:True|1):\s*os\.fork)"
)
_DOTFILE_GLOBS = (".*", ".[!.]*", ".[^.]*", ".??*")
_MAX_FILENAME_LENGTH = 255


def check_program(name: str, words: list[str], state: ShellState) -> None:
    if name in ("rm", "unlink", "shred"):
        options = Options(words, interspersed=True)
        for word in _list_recursive_operands(options, "-r", "-R"):
            check_removal(word, state)
    elif name in ("rimraf", "trash", "trash-put"):
        for word in Options(words, interspersed=True).operands:
            # rimraf expands a quoted glob itself.
            check_removal(word.replace("*", STAR), state)
    elif name == "rsync":
        for word in _list_rsync_delete_targets(words):
            check_removal(word, state)
    elif name in ("chmod", "chown", "chgrp"):
        for word in _list_recursive_operands(Options(words, interspersed=True), "-R"):
            if any(_covers_directory(path, "/") for path in _resolve_operand(word, state)):
                raise GuardDenialError(
                    "ownership of /",
                    f"This would {name} every file under /. Specify only the directory that needs"
                    " the change.",
                )
    elif name[:2] == "mk" and re.fullmatch(_MKFS_PATTERN, name) and words not in _HELP_ARGUMENTS:
        raise GuardDenialError(
            "mkfs", "Creating a file system erases the existing data. Ask the user to do it."
        )
    elif name.startswith(("perl", "python", "ruby")) and _has_fork_loop(words):
        raise create_fork_bomb_denial()
    elif name in ("tee", "cp"):
        for word in _list_truncated_operands(name, Options(words, interspersed=True)):
            check_truncation(word, state)
    for word in _list_write_targets(name, words):
        check_write(word, state)


def check_removal(word: str, state: ShellState) -> None:
    protected_directories = {
        "/": "everything under /",
        WORKSPACE: "the whole workspace",
        state.context.home: "the home directory",
        state.context.variables["HOME"]: "the home directory",
    }
    for path in _resolve_operand(word, state):
        for directory, description in protected_directories.items():
            if _covers_directory(path, directory):
                raise GuardDenialError(
                    "recursive removal",
                    f"This would remove {description}. Specify the files or subdirectories to"
                    f" remove by their full paths. Write ${{NAME:?}} for a variable that may be"
                    " empty, and put && after cd.",
                    directory,
                )


def check_write(word: str, state: ShellState) -> None:
    for path in map(_normalize_path, state.list_absolute_paths(word)):
        if path.startswith("/dev/") and re.match(_DISK_DEVICE_PATTERN, path):
            raise GuardDenialError(
                "disk device", "This would write to a disk device. Write to a file instead.", path
            )


def check_truncation(word: str, state: ShellState) -> None:
    for path in state.list_absolute_paths(word):
        if UNKNOWN not in path:
            redaction.check_overwrite(path, state.context)


def create_fork_bomb_denial() -> GuardDenialError:
    return GuardDenialError(
        "fork bomb", "This would fork indefinitely. Add a termination condition."
    )


def _has_fork_loop(words: list[str]) -> bool:
    return any("fork" in word and re.match(_FORK_LOOP_PATTERN, word) for word in words)


def _list_recursive_operands(options: Options, *recursive_flags: str) -> list[str]:
    """Return the operands that the program processes recursively."""
    if options.has_option("--help", "--version"):
        return []
    is_recursive = options.has_option(*recursive_flags, "--recursive")
    return [word for word in options.operands if is_recursive or word.endswith(RECURSIVE_GLOB)]


def _list_rsync_delete_targets(words: list[str]) -> list[str]:
    """Return the target of `rsync --delete` if a source ends in a slash.

    Only such a source is mirrored onto the target directory itself.
    """
    options = Options(words, _RSYNC_VALUE_OPTIONS, interspersed=True)
    has_delete_option = any(
        option.startswith("--del") and "delay-" not in option for option in options.values
    )
    has_trailing_slash = any(source.endswith(("/", "/.")) for source in options.operands[:-1])
    return (
        options.operands[-1:]
        if has_delete_option and has_trailing_slash and not options.has_option("-n", "--dry-run")
        else []
    )


def _list_write_targets(name: str, words: list[str]) -> list[str]:
    if value_options := _DOWNLOAD_OUTPUT_OPTIONS.get(name):
        return [
            Options(words, value_options, interspersed=True).get_value(*value_options.split()) or ""
        ]
    if name == "cryptsetup" and "luksFormat" in words:
        return words
    if name == "dd":
        return [word[3:] for word in words if word.startswith("of=")]
    if name in ("cp", "mv", "install", "ddrescue"):
        return Options(words, interspersed=True).operands[1:][-1:]
    if name in _OVERWRITING_PROGRAMS or (
        name == "wipefs" and any(word[:1] == "-" for word in words)
    ):
        return words
    if name in _PARTITIONING_PROGRAMS and {
        "-l",
        "--list",
        "-p",
        "-d",
        "--dump",
        "print",
    }.isdisjoint(words):
        return words
    return []


def _list_truncated_operands(name: str, options: Options) -> list[str]:
    if name == "tee":
        return [] if options.has_option("-a", "--append") else options.operands
    return [] if options.has_option("-n", "--no-clobber") else options.operands[1:][-1:]


def _normalize_path(path: str) -> str:
    # Before 3.11.5, normpath stops at a NUL.
    return os.path.normpath("/" + path.lstrip("/").replace(UNKNOWN, "\ufffd"))


def _resolve_operand(word: str, state: ShellState) -> Iterator[str]:
    """Yield the possible absolute paths of `word`. As in rm, a final symlink is not followed."""
    if not word or UNKNOWN in word:
        return
    for path in state.list_absolute_paths(word):
        if UNKNOWN not in path:
            directory, name = os.path.split(path)
            yield _normalize_path(f"{state.context.resolve_path(directory)}/{name}")


def _covers_directory(path: str, directory: str) -> bool:
    """Return whether the glob `path` matches `directory`, an ancestor, or all of its entries."""
    patterns, names = ([part for part in text.split("/") if part] for text in (path, directory))
    return all(map(_matches_component, patterns, names)) and all(
        map(_is_match_all_glob, patterns[len(names) :])
    )


def _is_glob(pattern: str) -> bool:
    return len(pattern) <= _MAX_FILENAME_LENGTH and not {
        STAR,
        QUESTION_MARK,
        OPEN_BRACKET,
        RECURSIVE_GLOB,
    }.isdisjoint(pattern)


def _matches_component(pattern: str, name: str) -> bool:
    return (
        fnmatchcase(name, pattern.translate(MARKERS_TO_GLOB))
        if _is_glob(pattern)
        else pattern == name
    )


def _is_match_all_glob(pattern: str) -> bool:
    glob = pattern.translate(MARKERS_TO_GLOB)
    return _is_glob(pattern) and (glob in _DOTFILE_GLOBS or glob.strip("*") in ("", "?"))
