"""Reads package.json and .yarnrc.yml, and infers the version that wrote yarn.lock."""

import re
from collections.abc import Sequence
from pathlib import Path

from clide.agent.toolchains import npm_packages, package_json, version_files, versions
from clide.agent.toolchains.model import Launch, Requirement

_SPEC_BY_ALIAS = {"classic": "1.*", **dict.fromkeys(("berry", "stable", "latest"), ">=4")}
# Other versions rewrite the file.
_SERIES_BY_LOCK_VERSION = {4: "2", 5: "3.1", 6: "3", 7: "4.0", 8: "4.13", 9: "4.14"}


def parse_version(text: str) -> str:
    return _SPEC_BY_ALIAS.get(text) or versions.parse_version_prefix(text)


def read_requirement(path: Path, text: str) -> Requirement | None:
    if path.name == "package.json":
        return package_json.read_requirement(path, text, "yarn")
    return None


def adjust_requirement(
    requirement: Requirement | None, files: Sequence[Path]
) -> Requirement | None:
    lock_text = npm_packages.read_nearest_file(files, "yarn.lock")
    if match := re.search(r"(?m)^__metadata: *\n +version: *(\d{1,9})", lock_text):
        series = _SERIES_BY_LOCK_VERSION.get(int(match[1]))
        if series is None:
            return requirement or Requirement(">=4.15", is_hint=True)
        return npm_packages.select_series(requirement, (series,))
    if "yarn lockfile v1" not in lock_text and any(path.name == ".yarnrc.yml" for path in files):
        return npm_packages.select_series(requirement, ("4",))
    return npm_packages.select_series(requirement, ("1",)) if requirement or lock_text else None


def select_project_installation(launch: Launch) -> bool:
    """Every Yarn would only start the release that `yarnPath` names, so none is installed."""
    for path in launch.files:
        if path.name == ".yarnrc.yml" and (release := read_yarn_path(path)):
            if not release.is_file():
                return False
            launch.argv = [*launch.required["node"].argv, str(release)]
            return True
    return False


def read_yarn_path(path: Path) -> Path | None:
    pattern = r"""(?m)^["']?yarnPath["']?:[ \t]+["']?(.+?)["']?(?:[ \t]+#.*)?[ \t]*$"""
    match = re.search(pattern, version_files.read_text(path))
    return path.parent / match[1] if match else None


def list_versions(launch: Launch) -> list[str]:
    return npm_packages.list_package_versions(launch, "yarn", npm_packages.BERRY_PACKAGE)


def install_version(launch: Launch) -> Path:
    is_classic = versions.split_version(launch.version) < (2,)
    package = "yarn" if is_classic else npm_packages.BERRY_PACKAGE
    return npm_packages.install_package(launch, package)
