"""Installs, lists and removes toolchains and packages, and selects the source of each."""

import difflib
import errno
import re
import sysconfig
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from clide.agent.packages import apt, commands, debian, tree
from clide.agent.packages.tree import CondaPackage, Manifest
from clide.agent.toolchains import conda, resolver, store, versions
from clide.catalog.packages import load_package_catalog
from clide.catalog.toolchains import describe_tool, find_toolchain, load_toolchains
from clide.runtime import paths
from clide.util import console
from clide.util.errors import (
    ClideError,
    InvalidInputError,
    NotFoundError,
    ServiceUnavailableError,
    escape_text,
    quote_text,
)

# apt reads a final hyphen as a request to remove.
_NAME = re.compile(r"[a-z0-9][a-z0-9+._-]{0,99}(?<!-)")
_MAX_VERSION_LENGTH = 64
_LISTED_VERSION_COUNT = 8


class Request(NamedTuple):
    name: str
    version: str | None = None


class Installation(NamedTuple):
    name: str
    version: str
    # "toolchain", "debian", "conda-forge" or "image".
    source: str


def parse_request(text: str) -> Request:
    name, separator, version = text.strip().partition("@")
    if not _NAME.fullmatch(name.lower()):
        raise InvalidInputError(
            f"{quote_text(text)} is not a package name. Write NAME or NAME@VERSION, such as"
            " libpq-dev or go@1.24."
        )
    if separator and not 0 < len(version) <= _MAX_VERSION_LENGTH:
        raise InvalidInputError(
            f"{quote_text(text)} needs a version of 1 to {_MAX_VERSION_LENGTH} characters after"
            " the @, such as 1.2."
        )
    return Request(load_package_catalog().aliases.get(name.lower(), name.lower()), version or None)


def install_requests(requests: Sequence[Request]) -> list[Installation]:
    """Install toolchains as such, NAME@VERSION from conda-forge, and the rest from Debian if it has
    them, else from conda-forge."""
    toolchain_requests = [(find_toolchain(request.name), request) for request in requests]
    installations = install_packages([r for toolchain, r in toolchain_requests if not toolchain])
    for toolchain, request in toolchain_requests:
        if toolchain:
            version = resolver.install_toolchain(toolchain, request.version)
            installations.append(Installation(toolchain.name, version, "toolchain"))
    return installations


def install_packages(
    requests: Sequence[Request], *, is_debian_only: bool = False
) -> list[Installation]:
    """Install all of `requests` or none."""
    if not requests:
        return []
    reinstall_for_image()
    with _lock_packages():
        manifest, image_versions = tree.read_manifest(), apt.read_image_versions()
        missing_names = [
            request.name
            for request in requests
            if request.version is None
            and request.name not in (*manifest.requested, *manifest.conda, *image_versions)
        ]
        debian_names = _filter_debian_names(missing_names)
        conda_versions = {}
        for request in requests:
            is_missing = request.name in missing_names and request.name not in debian_names
            if is_missing and is_debian_only:
                raise _build_unknown_name_error(request.name, "Debian has no")
            if is_missing or request.version:
                conda_versions[request.name] = _select_conda_version(request, manifest)
        if debian_names or conda_versions:
            try:
                _apply_additions(debian_names, conda_versions)
            except ServiceUnavailableError:
                # Debian deletes an archive once a newer one replaces it.
                apt.update_index()
                _apply_additions(debian_names, conda_versions)
        installations = {item.name: item for item in _list_packages(tree.read_manifest())}
    return [
        installations.get(name) or Installation(name, image_versions[name], "image")
        for name in dict.fromkeys(request.name for request in requests)
    ]


def reinstall_for_image() -> None:
    """After a change of image, the tree may shadow the image's packages or lack dependencies."""
    with _lock_packages():
        manifest = tree.read_manifest()
        if not manifest.is_for_other_image:
            return
        console.print_message("The image has changed, so Debian's packages are installed again.")
        apt.update_index()
        for name in manifest.requested.keys() & apt.read_image_versions().keys():
            del manifest.requested[name]
        _commit_manifest(manifest, should_resolve=True)


def list_unknown_names(names: list[str]) -> list[str]:
    """Return the `names` that Debian lacks."""
    with _lock_packages():
        return sorted(set(names) - set(_filter_debian_names(names)))


def list_installations() -> list[Installation]:
    return _list_toolchains() + _list_packages(tree.read_manifest())


def remove_names(names: Sequence[str]) -> list[Installation]:
    """Also removes the dependencies that nothing else needs."""
    with _lock_packages():
        manifest = tree.read_manifest()
        packages = [item for item in _list_packages(manifest) if item.name in names]
        removed_toolchains = []
        for name in sorted(set(names) - {item.name for item in packages}):
            toolchain = find_toolchain(name)
            if not (toolchain and resolver.list_installations(toolchain)):
                raise NotFoundError(
                    f"{name} was not installed with `clide install`, so nothing was removed."
                    " Run `clide install --list`."
                )
            removed_toolchains.append(toolchain)
        toolchain_names = [toolchain.name for toolchain in removed_toolchains]
        removed = packages + [item for item in _list_toolchains() if item.name in toolchain_names]
        has_debian_names = any(name in manifest.requested for name in names)
        for name in names:
            manifest.requested.pop(name, None)
            manifest.conda.pop(name, None)
        if has_debian_names and manifest.requested:
            apt.update_stale_index()
        _commit_manifest(manifest, should_resolve=has_debian_names)
    for toolchain in removed_toolchains:
        resolver.remove_toolchain(toolchain)
    return removed


def list_start_commands(installations: Sequence[Installation]) -> list[str]:
    """Return the shell command that starts each server among `installations`."""
    return [
        start_command
        for command, start_command in load_package_catalog().start_commands.items()
        if (paths.PACKAGE_COMMANDS / command).exists()
        and any(
            command in load_package_catalog().on_demand.get(re.sub(r"-\d+$", "", item.name), ())
            for item in installations
        )
    ]


@contextmanager
def _lock_packages() -> Iterator[None]:
    try:
        with tree.lock_tree():
            yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise apt.build_disk_full_error() from None
        raise


def _filter_debian_names(names: list[str]) -> list[str]:
    if not names:
        return []
    apt.update_stale_index()
    known_names = apt.list_package_names()
    # The list leaves out virtual packages.
    return [name for name in names if name in known_names or apt.can_install(name)]


def _get_conda_name(name: str) -> str:
    return describe_tool(name).packages[0].split()[0]


def _select_conda_version(request: Request, manifest: Manifest) -> str:
    try:
        spec = versions.parse_version_prefix(request.version) if request.version else "*"
    except ValueError as error:
        raise InvalidInputError(f"Cannot install {request.name}: {error}.") from None
    package = manifest.conda.get(request.name)
    if package and versions.filter_versions(spec, [package["version"]]):
        return package["version"]
    # conda's names have no plus sign.
    available = [] if "+" in request.name else conda.list_versions(_get_conda_name(request.name))
    if matches := versions.filter_versions(spec, available):
        return versions.select_version(spec, matches, 0) or matches[-1]
    if available:
        raise NotFoundError(
            f"conda-forge has no {request.name} {escape_text(request.version or '')}. Choose"
            f" another version, such as {', '.join(available[-_LISTED_VERSION_COUNT:])}."
        )
    if request.version and _filter_debian_names([request.name]):
        raise NotFoundError(
            f"Versions come from conda-forge, which has no {request.name}."
            f" For Debian's version, run `clide install {request.name}`."
        )
    raise _build_unknown_name_error(request.name, "Neither Debian nor conda-forge has a")


def _build_unknown_name_error(name: str, subject: str) -> NotFoundError:
    known_names = apt.list_package_names() | {toolchain.name for toolchain in load_toolchains()}
    matches = difflib.get_close_matches(name, known_names, cutoff=0.75)
    fix = f"Did you mean {', '.join(matches)}?" if matches else "Try `apt-cache search WORD`."
    return NotFoundError(f"{subject} package {name}, so nothing was installed. {fix}")


def _apply_additions(debian_names: list[str], conda_versions: dict[str, str]) -> None:
    manifest = tree.read_manifest()
    manifest.requested |= dict.fromkeys(debian_names, "")
    for name, version in conda_versions.items():
        manifest.conda[name] = _install_conda_package(name, version)
    _commit_manifest(manifest, should_resolve=bool(debian_names))


def _install_conda_package(name: str, version: str) -> CondaPackage:
    """Only its commands are exposed: its libraries would shadow the image's."""
    conda_name = _get_conda_name(name)
    prefix = conda.install_environment(f"package-{name}-{version}", [f"{conda_name} =={version}"])
    files = map(Path, conda.list_package_files(prefix, conda_name))
    command_names = [path.name for path in files if path.parent == Path("bin")]
    if not command_names:
        store.remove_environment(prefix)
        raise NotFoundError(
            f"conda-forge's {name} has no commands, and libraries come from Debian. Find its name"
            f" with `apt-cache search {name}`, and install that without a version."
        )
    return CondaPackage(version=version, prefix=str(prefix), commands=command_names)


def _commit_manifest(manifest: Manifest, *, should_resolve: bool) -> None:
    new_names = []
    with tree.edit_tree(manifest) as directory:
        if should_resolve:
            resolved_versions = _resolve_with_companions(list(manifest.requested))
            manifest.requested = {n: resolved_versions.get(n, "") for n in manifest.requested}
            new_names = debian.synchronize_packages(directory, manifest, resolved_versions)
            manifest.image_digest = tree.read_image_digest()
        commands.write_commands(directory, manifest)
    used_prefixes = {package["prefix"] for package in manifest.conda.values()}
    for prefix in store.list_environments():
        if prefix.name.startswith("package-") and str(prefix) not in used_prefixes:
            store.remove_environment(prefix)
    _finish_setup(new_names)


def _resolve_with_companions(names: list[str]) -> dict[str, str]:
    if not names:
        return {}
    resolved_versions = apt.resolve_packages(names)
    companions = load_package_catalog().companions
    extra_names = [extra for name in resolved_versions for extra in companions.get(name, ())]
    return apt.resolve_packages(names + extra_names) if extra_names else resolved_versions


def _finish_setup(new_names: list[str]) -> None:
    """These steps need the files at their final paths."""
    for name, (command, *arguments) in load_package_catalog().setup_commands.items():
        if name in new_names:
            try:
                apt.run_program([str(paths.PACKAGE_COMMANDS / command), *arguments])
            except ClideError:
                console.print_message(
                    f"The set-up of {name} failed. Run `{command} {' '.join(arguments)}`."
                )
    if (modules := paths.PACKAGES / "lib/python3/dist-packages").exists():
        # Only the image's Python reads this directory, and not in a virtual environment.
        user_base = str(store.get_home_directory() / ".local")
        directory = Path(sysconfig.get_path("purelib", "posix_user", {"userbase": user_base}))
        directory.mkdir(parents=True, exist_ok=True)
        (directory / "clide-packages.pth").write_text(f"{modules}\n")


def _list_toolchains() -> list[Installation]:
    return [
        Installation(toolchain.name, version, "toolchain")
        for toolchain in load_toolchains()
        for version in dict.fromkeys(resolver.list_installations(toolchain).values())
    ]


def _list_packages(manifest: Manifest) -> list[Installation]:
    return [
        *(Installation(name, version, "debian") for name, version in manifest.requested.items()),
        *(Installation(n, item["version"], "conda-forge") for n, item in manifest.conda.items()),
    ]


if __name__ == "__main__":
    console.run_command_and_exit(reinstall_for_image)
