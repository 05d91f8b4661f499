"""Reads package.json, and infers the version that wrote pnpm-lock.yaml."""

import re
from collections.abc import Sequence
from pathlib import Path

from clide.agent.toolchains import npm_packages, package_json
from clide.agent.toolchains.model import Launch, Requirement

# Other versions rewrite or reject the file.
_SERIES_BY_LOCK_VERSION = {
    **dict.fromkeys(("5.1", "5.2"), ("5",)),
    "5.3": ("6",),
    "5.4": ("7",),
    **dict.fromkeys(("6.0", "6.1"), ("8",)),
    # pnpm 11 ignores the `pnpm` field of package.json, and needs Node.js 22.
    "9.0": ("10", "9", "11", "12"),
}


def read_requirement(path: Path, text: str) -> Requirement | None:
    if path.name == "package.json":
        return package_json.read_requirement(path, text, "pnpm")
    return None


def adjust_requirement(
    requirement: Requirement | None, files: Sequence[Path]
) -> Requirement | None:
    lock_text = npm_packages.read_nearest_file(files, "pnpm-lock.yaml")
    match = re.search(r"(?m)^lockfileVersion: *['\"]?([\d.]+)", lock_text)
    if not match:
        return requirement and npm_packages.select_series(requirement, ("10",))
    series = _SERIES_BY_LOCK_VERSION.get(match[1])
    # Only pnpm 11 and later write several YAML documents.
    if series is None or lock_text.startswith("---"):
        return requirement or Requirement(">=11", is_hint=True)
    return npm_packages.select_series(requirement, series)


def list_versions(launch: Launch) -> list[str]:
    return npm_packages.list_package_versions(launch, "pnpm")


def install_version(launch: Launch) -> Path:
    return npm_packages.install_package(launch, "pnpm")
