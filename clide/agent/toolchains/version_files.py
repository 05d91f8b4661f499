"""Finds the requirement for a toolchain in a list of version files."""

import codecs
import glob
import importlib
import re
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from clide.agent.toolchains import tool_versions, versions
from clide.agent.toolchains.model import Requirement
from clide.catalog.toolchains import Toolchain, load_toolchain
from clide.util import console
from clide.util.errors import InvalidInputError, TooLargeError, escape_text, quote_text

MAX_FILE_BYTES = 4 << 20
_MAX_PATH_LENGTH = 300
# These can be of any size, and only their header names a version.
_LOCK_FILE_NAMES = ("yarn.lock", "pnpm-lock.yaml", "poetry.lock", "bun.lock", "bun.lockb")
_LOCK_HEADER_BYTES = 4096


def get_hook(toolchain: Toolchain, function_name: str) -> Callable[..., Any] | None:
    """Return that function of the toolchain's module in `languages`, if both exist."""
    module_name = f"{__package__}.languages.{toolchain.module or toolchain.name}"
    try:
        return getattr(importlib.import_module(module_name), function_name, None)
    except ModuleNotFoundError as error:
        if not module_name.startswith(error.name or "?"):
            raise
        return None


def list_patterns(toolchain: Toolchain) -> list[str]:
    """Return every pattern that affects `toolchain`, in order of precedence."""
    patterns = [*tool_versions.FILE_PATTERNS, *toolchain.version_files]
    for name in toolchain.requires:
        patterns += list_patterns(load_toolchain(name))
    return list(dict.fromkeys(patterns))


def select_files(toolchain: Toolchain, files: Sequence[Path]) -> list[Path]:
    """Return the `files` that are among the toolchain's own version files."""
    return [path for path in files if any(map(path.match, toolchain.version_files))]


def find_files(toolchain: Toolchain, directory: Path) -> list[Path]:
    """Return the version files for `directory`, nearest first, as a shim finds them."""
    return [
        parent / name
        for parent in (directory, *directory.parents)
        for pattern in list_patterns(toolchain)
        for name in sorted(glob.glob(pattern, root_dir=parent))
        if (parent / name).is_file()
    ]


def read_text(path: Path) -> str:
    with open(path, "rb") as file:
        content = file.read(
            _LOCK_HEADER_BYTES if path.name in _LOCK_FILE_NAMES else MAX_FILE_BYTES + 1
        )
    if len(content) > MAX_FILE_BYTES:
        raise TooLargeError(
            f"{quote_text(str(path), _MAX_PATH_LENGTH)} exceeds {MAX_FILE_BYTES >> 20} MiB, the"
            " limit for a version file. Shorten it."
        )
    is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = content.decode("utf-16" if is_utf16 else "utf-8-sig", errors="replace")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def parse_version(toolchain: Toolchain, text: str) -> str:
    """Return the conda version spec for a version as a user writes it."""
    return str((get_hook(toolchain, "parse_version") or versions.parse_version_prefix)(text))


def find_requirement(toolchain: Toolchain, files: Sequence[Path]) -> Requirement | None:
    """Return the nearest pin, or else the nearest hint."""
    requirement = None
    for path in files:
        candidate = _read_requirement(toolchain, path)
        if candidate and not candidate.is_hint:
            requirement = candidate
            break
        requirement = requirement or candidate
    adjust_requirement = get_hook(toolchain, "adjust_requirement")
    return adjust_requirement(requirement, files) if adjust_requirement else requirement


def _read_requirement(toolchain: Toolchain, path: Path) -> Requirement | None:
    try:
        if any(map(path.match, tool_versions.FILE_PATTERNS)):
            version_by_tool = tool_versions.read_tools(path, read_text(path))
            for name in (toolchain.name, *toolchain.aliases):
                if version := version_by_tool.get(name):
                    return Requirement(parse_version(toolchain, version))
        elif select_files(toolchain, [path]) and (read := get_hook(toolchain, "read_requirement")):
            requirement: Requirement | None = read(path, read_text(path))
            return requirement
    except ValueError as error:
        raise InvalidInputError(
            f"Cannot read the {toolchain.name} version from"
            f" {quote_text(str(path), _MAX_PATH_LENGTH)}: {escape_text(str(error))}."
            " Correct the file."
        ) from None
    return None


@cache
def report_ignored_file(path: Path, cause: str) -> None:
    """For a malformed manifest, whose repair may need the toolchain. Prints once."""
    console.print_message(
        f"Ignoring the versions in {quote_text(str(path), _MAX_PATH_LENGTH)}:"
        f" {escape_text(cause)}. Correct the file."
    )


def get_nested_value(document: object, *keys: str) -> object:
    """Return `document[keys[0]][keys[1]]...`, or None if a level is missing or not a mapping."""
    for key in keys:
        document = document.get(key) if isinstance(document, dict) else None
    return document


def read_property(text: str, name: str) -> str | None:
    """Return the first word of `name`'s value in a Java properties file, such as .sdkmanrc."""
    match = re.search(rf"(?m)^[ \t]*{re.escape(name)}[ \t]*=[ \t]*([^\s#]+)", text)
    return match[1] if match else None
