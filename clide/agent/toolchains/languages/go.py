"""Reads .go-version, and the `go` and `toolchain` directives of go.work and go.mod."""

import re
from collections.abc import Sequence
from pathlib import Path

from clide.agent.toolchains import version_files, versions
from clide.agent.toolchains.model import Launch, Requirement
from clide.agent.toolchains.versions import VERSION_PATTERN, split_version

_GO_DIRECTIVE = r"go[ \t]+"
_ANY_DIRECTIVE = r"(?:go[ \t]+|toolchain[ \t]+go)"


def parse_version(text: str) -> str:
    return versions.parse_version_prefix(text.removeprefix("go"))


def read_requirement(path: Path, text: str) -> Requirement | None:
    if path.name == ".go-version" and (version := versions.read_version_line(text)):
        return Requirement(parse_version(version))
    return None


def adjust_requirement(pin: Requirement | None, files: Sequence[Path]) -> Requirement | None:
    if not pin and (minimum := _find_minimum_version(files, _ANY_DIRECTIVE)):
        return Requirement(f">={minimum}", is_hint=True)
    return pin


def configure_launch(launch: Launch) -> None:
    """Go downloads the `toolchain` directive's version, though only `go` is a requirement."""
    installed_version = split_version(launch.version)
    required_version = split_version(_find_minimum_version(launch.files, _GO_DIRECTIVE))
    suggested_version = split_version(_find_minimum_version(launch.files, _ANY_DIRECTIVE))
    if required_version <= installed_version < suggested_version:
        launch.default_variables["GOTOOLCHAIN"] = "local"


def _find_minimum_version(files: Sequence[Path], directive_pattern: str) -> str:
    """Return the highest version in the nearest go.work and the nearest go.mod."""
    minimums = []
    for name in ("go.work", "go.mod"):
        if path := next((path for path in files if path.name == name), None):
            pattern = rf"(?m)^[ \t]*{directive_pattern}({VERSION_PATTERN})"
            minimums += re.findall(pattern, version_files.read_text(path))
    return max(minimums, key=split_version, default="")
