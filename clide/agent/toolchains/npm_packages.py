"""Installs npm, Yarn, pnpm and Bun from the npm registry, with the hooks that they share.

Corepack rejects a mirror that omits the registry's signatures. Here npm checks each archive against
the registry's SHA-512, as it does for a dependency, and the hash in package.json is checked too.
"""

import hashlib
import json
import re
import tarfile
from collections.abc import Sequence
from pathlib import Path

from clide.agent.toolchains import package_json, store, version_files, versions
from clide.agent.toolchains.model import Launch, Requirement
from clide.agent.toolchains.registry_clients import run_client
from clide.util import console
from clide.util.errors import InvalidInputError

REGISTRY = "npm"
BERRY_PACKAGE = "@yarnpkg/cli-dist"
# Corepack's hash for Yarn 2 and later is that of this file, not of the archive.
_BERRY_BUNDLE = "package/bin/yarn.js"
_NPM_OPTIONS = ("--loglevel=error", "--no-update-notifier", "--fetch-retries=0")


def list_package_versions(launch: Launch, *packages: str) -> list[str]:
    """An exact prerelease, or a version with a hash, has no substitute."""
    release = _find_release(launch)
    if release and (release.digest or "-" in release.version):
        return [release.version]
    available = []
    for package in packages:
        output = json.loads(_run_npm(launch.toolchain_name, "view", package, "versions", "--json"))
        available += output if isinstance(output, list) else [output]
    releases = {text for text in available if re.fullmatch(versions.VERSION_PATTERN, text)}
    return sorted(releases, key=versions.split_version)


def install_package(launch: Launch, package: str) -> Path:
    name, release = f"{launch.toolchain_name}-{launch.version}", _find_release(launch)

    def populate(prefix: Path) -> None:
        console.print_message(f"Installing {name} from {REGISTRY}.")
        _run_npm(name, "pack", f"{package}@{launch.version}", f"--pack-destination={prefix}")
        (archive,) = prefix.glob("*.tgz")
        if release and release.digest:
            _verify_archive(archive, package, release)
        # The install scripts of Bun and of pnpm 12 put the native executable in place.
        options = ("--ignore-scripts=false", "--include=optional", "--engine-strict=false")
        _run_npm(name, "install", "--global", f"--prefix={prefix}", *options, str(archive))
        archive.unlink()

    digest = hashlib.sha256((release.digest if release else "").encode()).hexdigest()
    return store.create_environment(f"{name}-{digest[:8]}", populate)


def select_series(requirement: Requirement | None, series: Sequence[str]) -> Requirement | None:
    """Narrow a hint to the first of `series`, such as `9` or `4.14`, that it allows."""
    if requirement and not requirement.is_hint:
        return requirement
    for prefix in series:
        if not requirement:
            return Requirement(f"{prefix}.*", is_hint=True)
        if versions.filter_versions(requirement.spec, [f"{prefix}.999"]):
            return Requirement(f"{prefix}.*,({requirement.spec})", is_hint=True)
    return requirement


def read_nearest_file(files: Sequence[Path], name: str) -> str:
    return next((version_files.read_text(path) for path in files if path.name == name), "")


def _find_release(launch: Launch) -> package_json.Release | None:
    """Return the entry of package.json from which the requirement comes."""
    for path in launch.files:
        if path.name == "package.json":
            manifest = package_json.parse_manifest(path, version_files.read_text(path))
            if release := package_json.read_release(manifest, launch.toolchain_name):
                return release if launch.requirement == Requirement(release.version) else None
    return None


def _verify_archive(archive: Path, package: str, release: package_json.Release) -> None:
    content = archive.read_bytes()
    if package == BERRY_PACKAGE:
        with tarfile.open(archive) as tar_file:
            bundle = tar_file.extractfile(_BERRY_BUNDLE)
            content = bundle.read() if bundle else b""
    actual_digest = hashlib.new(release.algorithm, content).hexdigest()
    if actual_digest != release.digest.lower():
        raise InvalidInputError(
            f"Cannot install {package} {release.version}: its {release.algorithm} is"
            f" {actual_digest}, which differs from the hash in package.json."
            " Check the registry, or correct `packageManager`."
        )


def _run_npm(subject: str, *arguments: str) -> str:
    return run_client(subject, REGISTRY, "npm", *arguments, *_NPM_OPTIONS)
