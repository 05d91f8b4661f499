"""The npm that package.json requests in place of the one that comes with Node.js."""

from pathlib import Path

from clide.agent.toolchains import npm_packages, package_json
from clide.agent.toolchains.model import Launch, Requirement
from clide.catalog.toolchains import Toolchain

# It has no descriptor, since its shims are those of Node.js.
TOOLCHAIN = Toolchain(
    "npm", ("npm", "npx"), version_files=("package.json",), registry=npm_packages.REGISTRY
)


def read_requirement(path: Path, text: str) -> Requirement | None:
    return package_json.read_requirement(path, text, "npm")


def list_versions(launch: Launch) -> list[str]:
    return npm_packages.list_package_versions(launch, "npm")


def install_version(launch: Launch) -> Path:
    return npm_packages.install_package(launch, "npm")
