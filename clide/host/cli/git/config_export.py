"""Translates the host's git configuration into files for the box."""

import hashlib
import os
import re
import shutil
import subprocess
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from clide.host.cli import process
from clide.host.cli.git.conditions import escape_glob, translate_condition
from clide.host.cli.git.config_file import read_regular_file, read_settings
from clide.host.cli.git.portable_settings import FILE_KEYS, to_portable_settings
from clide.host.cli.projects import get_config_home
from clide.lib.git.config_syntax import Setting
from clide.runtime.git_layout import HOST_MOUNT, GitLayout
from clide.util import console
from clide.util.errors import escape_text

# The limits of git and of the kernel.
_MAX_INCLUDE_DEPTH, _MAX_SYMLINK_COUNT = 10, 40
_MAX_INCLUDE_COUNT = 200
_SYSTEM_ATTRIBUTES = Path("/etc/gitattributes")


class ConfigExport:
    """`files` maps names in HOST_MOUNT/config to contents.

    `is_approved` decides on a host file that the repository's own configuration names.
    """

    def __init__(self, layout: GitLayout, is_approved: Callable[[Setting], bool]) -> None:
        self._layout, self._is_approved = layout, is_approved
        self._include_count = 0
        self.files: dict[str, bytes] = {}
        config_paths, environment_settings = _list_host_config()
        settings = list(self._export_defaults())
        for path in config_paths:
            settings += self._export_include(path, depth=0, is_trusted=True)
        overrides = [*self._export_repository_config(), *_get_identity_variables()]
        for setting in environment_settings:
            overrides += to_portable_settings(setting)
        self.files |= {
            "global": _serialize_settings(settings),
            "overrides": _serialize_settings(overrides),
        }

    def _export_defaults(self) -> Iterator[Setting]:
        """Yield the values that the host's git uses when nothing is configured."""
        yield Setting("init.defaultbranch", "master")
        if email := os.environ.get("EMAIL"):
            yield Setting("user.email", email)
        ident = os.fsdecode(_run_git("var", "GIT_COMMITTER_IDENT").stdout)
        if match := re.match(r"(.+) <(.+)>", ident):
            yield from (Setting("user.name", match[1]), Setting("user.email", match[2]))
        for key, name in (("core.excludesfile", "ignore"), ("core.attributesfile", "attributes")):
            path = get_config_home() / "git" / name
            if path.exists() or (name == "attributes" and _SYSTEM_ATTRIBUTES.exists()):
                yield from self._export_file(Setting(key, str(path)), is_trusted=True)

    def _export_repository_config(self) -> Iterator[Setting]:
        """Git in the box reads that file itself, but not the host files that it names."""
        layout = self._layout
        path = Path(layout.host_repository, "config")
        settings: list[Setting] = []
        for setting in read_settings(path):
            if setting.key in FILE_KEYS or _is_include(setting):
                settings += self._export_setting(setting, path, depth=0, is_trusted=False)
            else:
                settings = [earlier for earlier in settings if earlier.key != setting.key]
            if setting.key == "core.hookspath" and (
                hooks_path := layout.to_checkout_path(os.path.expanduser(setting.value or ""))
            ):
                settings.append(Setting(setting.key, hooks_path))
        if settings:
            box_path = self._add_file(_serialize_settings(settings))
            for suffix in ("", "/worktrees/*"):
                pattern = escape_glob(layout.box_common_directory) + suffix
                yield Setting(f"includeif.gitdir:{pattern}.path", box_path)

    def _export_include(self, path: Path, *, depth: int, is_trusted: bool) -> Iterator[Setting]:
        self._include_count += 1
        resolved_path = self._resolve_path(path)
        if box_path := self._layout.to_box_path(resolved_path.as_posix()):
            # Git in the box already reads a file that the repository includes, in the right order.
            yield from [Setting("include.path", box_path)] * is_trusted
        elif depth <= _MAX_INCLUDE_DEPTH and self._include_count <= _MAX_INCLUDE_COUNT:
            for setting in read_settings(resolved_path):
                yield from self._export_setting(setting, path, depth=depth, is_trusted=is_trusted)

    def _export_setting(
        self, setting: Setting, config_path: Path, *, depth: int, is_trusted: bool
    ) -> Iterator[Setting]:
        if "\0" in (setting.value or ""):
            return
        if setting.key in FILE_KEYS:
            yield from self._export_file(setting, is_trusted=is_trusted)
        elif _is_include(setting):
            path = config_path.parent / os.path.expanduser(setting.value or "")
            is_mounted = self._layout.to_box_path(self._resolve_path(path).as_posix())
            if not (is_trusted or is_mounted or self._is_approved(setting)):
                return
            included = self._export_include(path, depth=depth + 1, is_trusted=is_trusted)
            if setting.key == "include.path":
                yield from included
                return
            condition = setting.key.removeprefix("includeif.").removesuffix(".path")
            box_conditions = translate_condition(condition, config_path, self._layout)
            if box_conditions and (content := _serialize_settings(included)):
                for box_condition in box_conditions:
                    yield Setting(f"includeif.{box_condition}.path", self._add_file(content))
        else:
            yield from to_portable_settings(setting)

    def _export_file(self, setting: Setting, *, is_trusted: bool) -> Iterator[Setting]:
        path = Path(os.path.expanduser(setting.value or ""))
        if not path.is_absolute():
            yield setting
            return
        path = self._resolve_path(path)
        if box_path := self._layout.to_box_path(path.as_posix()):
            yield Setting(setting.key, box_path)
        elif is_trusted or self._is_approved(setting):
            content = read_regular_file(path)
            if setting.key == "core.attributesfile" and _SYSTEM_ATTRIBUTES.exists():
                content = read_regular_file(_SYSTEM_ATTRIBUTES) + b"\n" + content
            yield Setting(setting.key, self._add_file(content))

    def _resolve_path(self, path: Path) -> Path:
        """Follow symbolic links, except those in a mount, which the agent may have made."""
        resolved, names, symlink_count = Path(path.anchor), list(path.parts[1:]), 0
        while names:
            resolved = Path(os.path.normpath(resolved / names.pop(0)))
            if not self._layout.to_box_path(resolved.as_posix()) and os.path.islink(resolved):
                if (symlink_count := symlink_count + 1) > _MAX_SYMLINK_COUNT:
                    return Path(os.devnull)
                target = resolved.parent / resolved.readlink()
                resolved, names = Path(target.anchor), [*target.parts[1:], *names]
        return resolved

    def _add_file(self, content: bytes) -> str:
        name = hashlib.sha256(content).hexdigest()[:16]
        self.files[name] = content
        return f"{HOST_MOUNT}/config/{name}"


def _run_git(*arguments: str) -> subprocess.CompletedProcess[bytes]:
    """Run git with no repository. A host without git gives empty output."""
    if not shutil.which("git"):
        return subprocess.CompletedProcess(arguments, 0, b"", b"")
    return subprocess.run(
        ["git", *arguments],
        env=os.environ | {"GIT_DIR": os.devnull},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        check=False,
    )


def _list_host_config() -> tuple[list[Path], list[Setting]]:
    """Return the system and global files in git's order, and the environment's settings."""
    result = _run_git("config", "--list", "--show-origin", "--no-includes", "--null")
    if result.returncode:
        cause = escape_text(process.get_last_line(os.fsdecode(result.stderr)))
        console.print_message(
            f"Your git settings are not copied to the box, because `git config` failed: {cause}"
        )
        return [], []
    fields = os.fsdecode(result.stdout).split("\0")
    paths: dict[Path, None] = {}
    settings = []
    for origin, entry in zip(fields[::2], fields[1::2], strict=False):
        if origin.startswith("file:"):
            paths[Path(origin.removeprefix("file:")).absolute()] = None
        else:
            key, separator, value = entry.partition("\n")
            settings.append(Setting(key, value if separator else None))
    return list(paths), settings


def _get_identity_variables() -> Iterator[Setting]:
    for key in ("author.name", "author.email", "committer.name", "committer.email"):
        if value := os.environ.get(f"GIT_{key.replace('.', '_').upper()}"):
            yield Setting(key, value)


def _is_include(setting: Setting) -> bool:
    is_conditional = setting.key.startswith("includeif.") and setting.key.endswith(".path")
    return bool(setting.value) and (is_conditional or setting.key == "include.path")


def _serialize_settings(settings: Iterable[Setting]) -> bytes:
    return os.fsencode("".join(map(str, settings)))
