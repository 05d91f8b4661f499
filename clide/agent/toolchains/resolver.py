"""Selects the installation that runs a command, and installs it if necessary."""

import hashlib
import json
import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from clide.agent.toolchains import conda, store, version_files, versions
from clide.agent.toolchains.model import Launch, Requirement
from clide.catalog.toolchains import Toolchain, load_toolchain
from clide.runtime import paths
from clide.util import console
from clide.util.atomic_files import get_process_temp_name, write_atomically
from clide.util.errors import ClideError, InvalidInputError, NotFoundError, escape_text

_VERSION_TIMEOUT_SECONDS = 30
_LISTED_SERIES_COUNT = 8


def resolve_launch(
    toolchain: Toolchain,
    command: str,
    files: Sequence[Path],
    requirement: Requirement | None = None,
) -> Launch:
    """`files` are the existing version files, nearest first. `requirement` overrides them."""
    requirement = requirement or version_files.find_requirement(toolchain, files)
    launch = Launch(command, list(files), requirement, toolchain_name=toolchain.name)
    for required_toolchain in map(load_toolchain, toolchain.requires):
        inherited = resolve_launch(required_toolchain, required_toolchain.commands[0], files)
        launch.required[required_toolchain.name] = inherited
        launch.path += inherited.path
        launch.variables |= inherited.variables
        launch.default_variables |= inherited.default_variables
    requirement = _apply_default(toolchain, launch.requirement)
    if apply_command := version_files.get_hook(toolchain, "apply_command"):
        requirement = apply_command(requirement, command)
    select_project_installation = version_files.get_hook(toolchain, "select_project_installation")
    if not (
        (select_project_installation and select_project_installation(launch))
        or _select_image_installation(toolchain, requirement, launch)
    ):
        _select_stored_installation(toolchain, requirement, launch)
    if configure_launch := version_files.get_hook(toolchain, "configure_launch"):
        configure_launch(launch)
    if not (launch.argv and os.access(launch.argv[0], os.X_OK)):
        raise NotFoundError(
            f"{toolchain.name} {launch.version} has no command `{command}`."
            " Request another version, or install it with `clide install`."
        )
    return launch


def install_toolchain(toolchain: Toolchain, version: str | None) -> str:
    """Install `version` as the default, or else the working directory's. Return the version."""
    if version is None:
        files = version_files.find_files(toolchain, Path.cwd())
        return resolve_launch(toolchain, toolchain.commands[0], files).version
    try:
        spec = version_files.parse_version(toolchain, version)
    except ValueError as error:
        raise InvalidInputError(f"Cannot install {toolchain.name}: {error}.") from None
    previous_spec = _read_file(_get_default_file(toolchain))
    _write_default(toolchain, spec)
    try:
        return resolve_launch(toolchain, toolchain.commands[0], []).version
    except BaseException:
        _write_default(toolchain, previous_spec)
        raise


def remove_toolchain(toolchain: Toolchain) -> None:
    """Delete every installed version, and the default."""
    _write_default(toolchain, None)
    for directory in list_installations(toolchain):
        store.remove_environment(directory)


def find_image_command(command: str) -> str | None:
    return shutil.which(command, path=paths.IMAGE_PATH)


def _get_default_file(toolchain: Toolchain) -> Path:
    """Outside the store, so that a backup includes it."""
    return store.get_home_directory() / ".config/clide/toolchains" / toolchain.name


def _read_file(path: Path) -> str | None:
    with suppress(FileNotFoundError):
        return path.read_text().strip()
    return None


def _write_default(toolchain: Toolchain, spec: str | None) -> None:
    if spec is None:
        _get_default_file(toolchain).unlink(missing_ok=True)
    else:
        _write_file(_get_default_file(toolchain), spec)
    store.clear_launch_cache()


def _write_file(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, text.encode(), temp_name=get_process_temp_name())


def _apply_default(toolchain: Toolchain, requirement: Requirement | None) -> Requirement | None:
    """The user's default applies unless a file pins a version, or excludes the default."""
    default_spec = _read_file(_get_default_file(toolchain))
    if default_spec is None or (requirement and not requirement.is_hint):
        return requirement
    if requirement is None:
        return Requirement(default_spec)
    default_versions = versions.filter_versions(default_spec, _list_installed_versions(toolchain))
    if matches := versions.filter_versions(requirement.spec, default_versions):
        return requirement._replace(spec=f"=={matches[-1]}")
    return requirement


def _select_image_installation(
    toolchain: Toolchain, requirement: Requirement | None, launch: Launch
) -> bool:
    main_executable = find_image_command(toolchain.commands[0])
    executable = find_image_command(launch.command)
    if not (main_executable and executable) or (requirement and requirement.packages):
        return False
    if requirement:
        version = _read_image_version(toolchain, main_executable)
        if not (version and versions.filter_versions(requirement.spec, [version])):
            return False
        launch.version = version
    launch.argv = [executable]
    launch.path.insert(0, paths.IMAGE_TOOLCHAINS / toolchain.name)
    return True


def _read_image_version(toolchain: Toolchain, executable: str) -> str | None:
    with suppress(OSError, subprocess.TimeoutExpired):
        result = subprocess.run(
            [executable, *toolchain.version_arguments],
            cwd="/",
            env={"PATH": paths.IMAGE_PATH, "HOME": str(store.get_home_directory())},
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_VERSION_TIMEOUT_SECONDS,
            check=False,
        )
        if match := re.search(r"\d+(\.\d+)+", result.stdout + result.stderr):
            return match[0]
    return None


def _select_stored_installation(
    toolchain: Toolchain, requirement: Requirement | None, launch: Launch
) -> None:
    install_version = version_files.get_hook(toolchain, "install_version")
    if not (toolchain.packages or install_version):
        return
    requirement = requirement or Requirement(toolchain.default_version, is_hint=True)
    version, extra_packages = _select_packages(toolchain, requirement, launch)
    launch.version = version
    launch.prefix = prefix = (
        install_version(launch)
        if install_version
        else _install_packages(toolchain, version, extra_packages)
    )
    launch.argv = [str(prefix / toolchain.bin_directory / launch.command)]
    launch.path.insert(0, _link_commands(toolchain, prefix))
    values = {"prefix": prefix, "version": version, "home": store.get_home_directory()}
    for variables, templates in (
        (launch.variables, toolchain.variables),
        (launch.default_variables, toolchain.default_variables),
    ):
        variables.update({name: text.format(**values) for name, text in templates.items()})


def _install_packages(toolchain: Toolchain, version: str, extra_packages: list[str]) -> Path:
    if not extra_packages:
        for directory, installed_version in list_installations(toolchain).items():
            if installed_version == version:
                return directory
    specs = [spec.format(version=version) for spec in (*toolchain.packages, *extra_packages)]
    name = f"{toolchain.name}-{version}"
    return conda.install_environment(name, specs, toolchain.excluded_packages)


def _link_commands(toolchain: Toolchain, prefix: Path) -> Path:
    """Return a directory of the commands alone: the rest of bin/ would shadow Debian's."""
    directory = prefix / ".commands"
    directory.mkdir(exist_ok=True)
    for command in toolchain.commands:
        if (prefix / toolchain.bin_directory / command).exists():
            with suppress(FileExistsError):
                (directory / command).symlink_to(prefix / toolchain.bin_directory / command)
    return directory


def list_installations(toolchain: Toolchain) -> dict[Path, str]:
    """Return the version in each of the toolchain's environments."""
    pattern = re.compile(rf"{re.escape(toolchain.name)}-(\d[^-]*)-[0-9a-f]+")
    return {
        directory: match[1]
        for directory in store.list_environments()
        if (match := pattern.fullmatch(directory.name))
    }


def _list_installed_versions(toolchain: Toolchain) -> list[str]:
    return list(list_installations(toolchain).values())


def _select_packages(
    toolchain: Toolchain, requirement: Requirement, launch: Launch
) -> tuple[str, list[str]]:
    """Return the version and the extra packages. Only the first call needs the network."""
    installed_versions = _list_installed_versions(toolchain)
    matches = versions.filter_versions(requirement.spec, installed_versions)
    reusable_version = matches[-1] if matches and not requirement.packages else None
    # `stable` or `>=1.60` must not get the old version that another directory happens to pin.
    is_unbounded = bool(toolchain.packages) and versions.is_unbounded(requirement.spec)
    newest_file = store.get_store_directory() / "newest" / toolchain.name
    if reusable_version and (not is_unbounded or _read_file(newest_file) in installed_versions):
        return reusable_version, []
    key = repr((toolchain.name, requirement.spec, requirement.packages))
    digest = hashlib.sha256(key.encode()).hexdigest()[:16]
    selection_file = store.get_store_directory() / "selections" / digest
    with suppress(FileNotFoundError, ValueError):
        version, extra_packages = json.loads(selection_file.read_bytes())
        if version in installed_versions:
            return version, extra_packages
    try:
        store.require_download_permission()
        version = _select_available_version(toolchain, requirement.spec, launch)
    except ClideError:
        if reusable_version:
            return reusable_version, []
        raise
    extra_packages = [spec for spec in requirement.packages if _check_extra_package(spec, version)]
    _write_file(selection_file, json.dumps([version, extra_packages]))
    if is_unbounded:
        _write_file(newest_file, version)
    return version, extra_packages


def _select_available_version(toolchain: Toolchain, spec: str, launch: Launch) -> str:
    if list_versions := version_files.get_hook(toolchain, "list_versions"):
        available = list_versions(launch)
    else:
        available = conda.list_versions(toolchain.packages[0].split()[0])
    version = versions.select_version(spec, available, toolchain.compatible_components)
    description = escape_text(f"{toolchain.name} {spec.removesuffix('.*').removeprefix('==')}")
    if version is None:
        raise NotFoundError(_describe_missing_version(toolchain.registry, description, available))
    if not versions.filter_versions(spec, [version]):
        console.print_message(
            f"{toolchain.registry} has no {description}. Using {version}, the nearest."
        )
    return version


def _check_extra_package(spec: str, version: str) -> bool:
    """A missing extra, such as a cross-compilation target, must not block every other use."""
    package, _, version_spec = spec.format(version=version).partition(" ")
    if versions.filter_versions(version_spec or "*", conda.list_versions(package)):
        return True
    console.print_message(f"conda-forge has no {package} for {version}. Continuing without it.")
    return False


def _describe_missing_version(registry: str, description: str, available: list[str]) -> str:
    if not available:
        return (
            f"Cannot install {description.removesuffix(' *')}: {registry} has no build of it for"
            f" {os.uname().machine}. Use Debian's package, with `sudo apt-get install`."
        )
    series = list(dict.fromkeys(".".join(text.split(".")[:2]) for text in available))
    return (
        f"Cannot install {description}: {registry} has no compatible version for"
        f" {os.uname().machine}. Request another, such as"
        f" {', '.join(series[-_LISTED_SERIES_COUNT:])}."
    )
