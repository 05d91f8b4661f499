"""Prints the presets and Go modules that a project needs. It runs as the agent's uid, at boot.

Its argument is the workspace. Each line is `@preset` or a module's path, then the file that has it.
"""

import codecs
import os
import re
import stat
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from fnmatch import translate
from functools import cache

from clide.catalog.providers import load_presets
from clide.util.garbage_collection import defer_collection

MAX_DIRECTORY_COUNT = 20_000
MAX_FILE_BYTES = 4 << 20
MAX_TOTAL_BYTES = 32 << 20
_MAX_MODULE_COUNT = 5_000
# Installed or generated, and so no part of the project. Hidden directories are skipped too.
_SKIPPED_DIRECTORIES = {"node_modules", "site-packages", "vendor", "testdata", "__pycache__"}
# Marks a virtual environment or a build cache, such as Cargo's `target`, whatever its name.
_GENERATED_MARKERS = {"pyvenv.cfg", "CACHEDIR.TAG"}

_NPM_NAME = r"((?:@[\w.-]{1,99}/)?[\w.-]{1,99})"
_PYTHON_NAME = r"([A-Za-z][\w.-]{0,99})"
# File names, the kind of name that such a file lists, and a pattern that captures each name. A
# pattern, unlike a parser, also reads a file with a comment or a merge conflict.
_MANIFESTS = (
    (["package.json"], "npm", rf'"{_NPM_NAME}"\s*:\s*"'),
    # In a lock, only what is installed: many packages list optional peers.
    (["package-lock.json"], "npm", rf'node_modules/{_NPM_NAME}"\s*:'),
    (["yarn.lock"], "npm", rf'^"?{_NPM_NAME}@'),
    (["pnpm-lock.yaml"], "npm", rf"^  '?/?{_NPM_NAME}@\d"),
    (["bun.lock"], "npm", rf'\["{_NPM_NAME}@'),
    (["uv.lock", "poetry.lock", "pdm.lock"], "python", rf'^name = "{_PYTHON_NAME}"'),
    (
        ["pyproject.toml", "Pipfile", "setup.py", "setup.cfg", "*requirements*.txt"],
        "python",
        rf"""(?:^[ \t]{{0,16}}|["']){_PYTHON_NAME}[ \t]*(?=[\[<>=~!;@#"'\r]|$)""",
    ),
    (
        ["go.mod", "go.sum", "go.work", "go.work.sum"],
        "go",
        r'//.*|(?<![^\s"])([a-z0-9-]{1,63}\.[\w./~-]{1,150})"?[ \t]+v\d',
    ),
)


def _compile_globs(globs: Iterable[str]) -> re.Pattern[str]:
    return re.compile("|".join(map(translate, globs)) or "(?!)")


@cache
def _compile_matchers(kind: str) -> dict[str, re.Pattern[str]]:
    """Map each preset to the names of `kind` that enable it. Few projects have every kind."""
    field = {"file": "project_files", "npm": "npm_dependencies", "python": "python_dependencies"}[
        kind
    ]
    return {name: _compile_globs(getattr(preset, field)) for name, preset in load_presets().items()}


def list_ecosystems(workspace: str) -> Iterator[tuple[str, str]]:
    """Yield each `@preset` and Go module path once, with the first file that has it."""
    seen: set[tuple[str, str]] = set()
    results: set[str] = set()
    for kind, name, path in _list_names(workspace):
        if (kind, name) in seen:
            continue
        seen.add((kind, name))
        if kind == "go":
            items = [name] * (len(results) < _MAX_MODULE_COUNT)
        else:
            items = [f"@{preset}" for preset, m in _compile_matchers(kind).items() if m.match(name)]
        yield from ((item, path) for item in items if item not in results)
        results.update(items)


def _list_names(workspace: str) -> Iterator[tuple[str, str, str]]:
    """Yield the kind, name and relative path of each project file, and then of each dependency."""
    manifests = [(_compile_globs(globs), kind, pattern) for globs, kind, pattern in _MANIFESTS]
    globs = [glob for preset in load_presets().values() for glob in preset.project_files]
    globs += [glob for manifest in _MANIFESTS for glob in manifest[0]]
    files = []
    for name, path in _find_files(workspace, _compile_globs(globs)):
        files.append((name, path))
        yield "file", name, path
    remaining_bytes = MAX_TOTAL_BYTES
    for name, path in files:
        for matcher, kind, pattern in manifests:
            if remaining_bytes > 0 and matcher.match(name):
                text = _read_text(os.path.join(workspace, path))
                remaining_bytes -= len(text)
                matches = re.findall(pattern, text, re.MULTILINE | re.ASCII)
                for dependency in filter(None, dict.fromkeys(matches)):
                    is_python = kind == "python"
                    yield (
                        kind,
                        _normalize_python_name(dependency) if is_python else dependency,
                        path,
                    )


def _normalize_python_name(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def _find_files(workspace: str, matcher: re.Pattern[str]) -> Iterator[tuple[str, str]]:
    """Search breadth first, so that the limit leaves out only the deepest directories."""
    pending = deque([""])
    for _ in range(MAX_DIRECTORY_COUNT):
        if not pending:
            return
        prefix = pending.popleft()
        names: list[str] = []
        subdirectories: list[str] = []
        with suppress(OSError), os.scandir(f"{workspace}/{prefix}") as entries:
            for entry in entries:
                is_directory = entry.is_dir(follow_symlinks=False)
                (subdirectories if is_directory else names).append(entry.name)
        if prefix and not _GENERATED_MARKERS.isdisjoint(names):
            continue
        yield from ((name, prefix + name) for name in sorted(filter(matcher.match, names)))
        pending.extend(
            f"{prefix}{name}/"
            for name in sorted(subdirectories)
            if name[0] != "." and name not in _SKIPPED_DIRECTORIES
        )


def _read_text(path: str) -> str:
    """Return an empty string for anything but a readable regular file."""
    with suppress(OSError), open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
        if stat.S_ISREG(os.fstat(file.fileno()).st_mode):
            content = file.read(MAX_FILE_BYTES)
            # PowerShell's `pip freeze > requirements.txt` writes UTF-16.
            is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
            return content.decode("utf-16" if is_utf16 else "utf-8-sig", "replace")
    return ""


def format_path(path: str) -> str:
    """The banner and the agent's instructions show the path, so it is short and has no markup."""
    text = re.sub(r"[^A-Za-z0-9_./@+-]", "?", path)
    return text if len(text) <= 60 else f"...{text[-57:]}"


if __name__ == "__main__":
    defer_collection()
    for item, source_path in list_ecosystems(sys.argv[1]):
        # Flushed, since the boot uses what it has at its timeout.
        print(item, format_path(source_path), flush=True)
