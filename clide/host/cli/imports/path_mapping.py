"""Translates the host's paths into the box's. No I/O."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from clide.lib.guard.context import WORKSPACE
from clide.runtime.import_layout import HOME_MARKER

# In the box's home: the files that settings name outside the host's home.
_OUTSIDE_DIRECTORY = ".local/share/clide/outside"


class PathMapping:
    """`directories` maps each agent's directory on the host to its path in the box's home."""

    def __init__(self, home: Path, workspace: Path, directories: Mapping[Path, str]) -> None:
        self.home, self.workspace = home, workspace
        box_paths = {home.resolve(): HOME_MARKER, home: HOME_MARKER}
        box_paths |= {path: f"{HOME_MARKER}/{target}" for path, target in directories.items()}
        box_paths[workspace] = WORKSPACE
        self.box_paths = {
            spelling: box_path
            for path, box_path in box_paths.items()
            if path != path.parent
            for spelling in (str(path), path.as_posix())
        }
        for path, box_path in box_paths.items():
            if path != home and path.is_relative_to(home):
                relative_path = path.relative_to(home).as_posix()
                if box_path != f"{HOME_MARKER}/{relative_path}":
                    for prefix in ("~", "$HOME", "${HOME}"):
                        self.box_paths[f"{prefix}/{relative_path}"] = box_path
        prefixes = "|".join(map(re.escape, sorted(self.box_paths, key=len, reverse=True)))
        self._pattern = re.compile(rf"(?<![\w.~}})-])({prefixes})(?![\w-]|\.\w)((?:\\[\w.@-]+)*)")

    def translate_text(self, text: str) -> str:
        if not any(prefix in text for prefix in self.box_paths):
            return text
        return self._pattern.sub(
            lambda match: (
                self.box_paths[match[1]]
                + (match[2].replace("\\", "/") if ":" in match[1] else match[2])
            ),
            text,
        )

    def translate_value(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self.translate_text(key): self.translate_value(value[key]) for key in value}
        if isinstance(value, list):
            return list(map(self.translate_value, value))
        return self.translate_text(value) if isinstance(value, str) else value

    def expand_home(self, text: str) -> str:
        return re.sub(r"^(?:~|\$HOME|\$\{HOME\})(?=/|$)", lambda _: str(self.home), text)

    def get_target(self, path: Path) -> str | None:
        """Return where the copy of `path` goes in the home, or None if the box mounts `path`."""
        if path.is_relative_to(self.workspace):
            return None
        box_path = self.translate_text(path.as_posix())
        if box_path.startswith(f"{HOME_MARKER}/"):
            return box_path.removeprefix(f"{HOME_MARKER}/")
        return "/".join([_OUTSIDE_DIRECTORY, *path.parts[1:]])

    def format_path(self, path: Path) -> str:
        """Return `path` as the user would write it."""
        is_in_home = path.is_relative_to(self.home)
        return f"~/{path.relative_to(self.home).as_posix()}" if is_in_home else str(path)
