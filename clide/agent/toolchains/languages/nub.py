"""Reads package.json. Nub's README names the npm package, which is not `nub`."""

from functools import partial
from pathlib import Path

from clide.agent.toolchains import npm_packages, package_json
from clide.agent.toolchains.model import Launch

_PACKAGE = "@nubjs/nub"

read_requirement = partial(package_json.read_requirement, name="nub")


def list_versions(launch: Launch) -> list[str]:
    return npm_packages.list_package_versions(launch, _PACKAGE)


def install_version(launch: Launch) -> Path:
    return npm_packages.install_package(launch, _PACKAGE)
