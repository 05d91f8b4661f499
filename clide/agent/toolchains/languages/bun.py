"""Reads .bun-version and package.json."""

from pathlib import Path

from clide.agent.toolchains import npm_packages, package_json, versions
from clide.agent.toolchains.model import Launch, Requirement


def read_requirement(path: Path, text: str) -> Requirement | None:
    if path.name == "package.json":
        return package_json.read_requirement(path, text, "bun")
    version = versions.read_version_line(text) if path.name == ".bun-version" else None
    return Requirement(versions.parse_version_prefix(version)) if version else None


def list_versions(launch: Launch) -> list[str]:
    return npm_packages.list_package_versions(launch, "bun")


def install_version(launch: Launch) -> Path:
    return npm_packages.install_package(launch, "bun")
