"""The values that the resolver exchanges with the modules in `languages`."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple


class Requirement(NamedTuple):
    # A conda version spec, such as `20.*` or `>=18,<21|22.*`.
    spec: str
    # A manifest's range. Any pin takes precedence, even one in a parent directory.
    is_hint: bool = False
    # Additional conda specs, with `{version}`.
    packages: tuple[str, ...] = ()


@dataclass
class Launch:
    """How to run `command`. It is cached, so it cannot depend on the command's arguments."""

    command: str
    # The existing version files, nearest first.
    files: list[Path]
    requirement: Requirement | None = None
    # None for the image's own installation, whose `version` is known only if one was requested.
    prefix: Path | None = None
    version: str = ""
    argv: list[str] = field(default_factory=list)
    # Directories that precede the shims on PATH.
    path: list[Path] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)
    default_variables: dict[str, str] = field(default_factory=dict)
    toolchain_name: str = ""
    # The launch of the first command of each toolchain in `requires`.
    required: dict[str, "Launch"] = field(default_factory=dict)
