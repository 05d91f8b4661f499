"""Reads the toolchains' descriptors, data/toolchains/NAME.toml."""

import os
import tomllib
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

_DESCRIPTOR_DIRECTORY = os.path.join(os.path.dirname(__file__), "data", "toolchains")


class Toolchain(NamedTuple):
    name: str
    # Each gets a shim.
    commands: Sequence[str]
    # Other names in .tool-versions, mise.toml and `clide install`.
    aliases: Sequence[str] = ()
    # Paths or globs, in order of precedence, searched for in the working directory and its parents.
    # Only a change to one of these makes a shim resolve again.
    version_files: Sequence[str] = ()
    # conda specs with `{version}`. The first package's versions are the toolchain's.
    packages: Sequence[str] = ()
    # Globs of dependencies that the image, or a required toolchain, already provides.
    excluded_packages: Sequence[str] = ()
    # The directory of the commands, relative to the prefix.
    bin_directory: str = "bin"
    # The conda version spec that applies where no file requests a version.
    default_version: str = "*"
    # The number of leading components that a substitute shares with the requested version.
    compatible_components: int = 1
    # Make the image's own `commands[0]` print its version.
    version_arguments: Sequence[str] = ("--version",)
    # Toolchains that are resolved first, and whose PATH and variables this one inherits.
    requires: Sequence[str] = ()
    # Directories, relative to the home, into which the toolchain installs programs.
    user_path: Sequence[str] = ()
    # Environment variables on which the resolution depends.
    cache_variables: Sequence[str] = ()
    # The variable that receives VERSION from a first argument `+VERSION`.
    plus_argument_variable: str = ""
    # Exported for a conda prefix, with `{prefix}`, `{version}` and `{home}`: always; if unset.
    variables: Mapping[str, str] = {}
    default_variables: Mapping[str, str] = {}
    # The module in `languages`, if it has another name than the toolchain.
    module: str = ""
    # For messages. A module with `list_versions` and `install_version` supplies another source.
    registry: str = "conda-forge"


@cache
def load_toolchain(name: str) -> Toolchain:
    with open(os.path.join(_DESCRIPTOR_DIRECTORY, f"{name}.toml"), "rb") as file:
        return Toolchain(name, **tomllib.load(file))


def load_toolchains() -> list[Toolchain]:
    file_names = sorted(os.listdir(_DESCRIPTOR_DIRECTORY))
    return [load_toolchain(name.removesuffix(".toml")) for name in file_names]


def find_toolchain(name: str) -> Toolchain | None:
    """`name` is a toolchain's name, one of its aliases or one of its commands."""
    for toolchain in load_toolchains():
        if name in (toolchain.name, *toolchain.aliases, *toolchain.commands):
            return toolchain
    return None


@cache
def load_tools() -> dict[str, dict[str, Any]]:
    with open(os.path.join(_DESCRIPTOR_DIRECTORY, "..", "tools.toml"), "rb") as file:
        return tomllib.load(file)


def describe_tool(name: str) -> Toolchain:
    """Return a descriptor for a tool that has no file in toolchains/."""
    fields = load_tools().get(name, {})
    packages = [f"{fields.get('package', name)} =={{version}}"]
    return Toolchain(name, fields.get("commands", [name]), packages=packages)


def list_user_path() -> list[str]:
    return [directory for toolchain in load_toolchains() for directory in toolchain.user_path]
