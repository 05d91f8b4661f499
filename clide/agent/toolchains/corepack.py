"""`corepack` in the box. The shims already do its job, so most subcommands have nothing to do."""

import os
import subprocess
import sys

from clide.agent.toolchains import resolver, version_files
from clide.agent.toolchains.model import Launch, Requirement
from clide.catalog.toolchains import Toolchain, find_toolchain
from clide.util import console
from clide.util.errors import InvalidInputError, escape_text, quote_text

_MANAGER_COMMANDS = ("yarn", "yarnpkg", "pnpm", "pnpx")
_NO_OP_SUBCOMMANDS = ("enable", "disable", "cache")


def run_corepack(arguments: list[str]) -> int:
    subcommand, *remainder = arguments or ["--help"]
    descriptors = [argument for argument in remainder if not argument.startswith("-")]
    if subcommand in ("npm", "npx", *_MANAGER_COMMANDS):
        os.execvp(subcommand, arguments)
    if subcommand in ("prepare", "install"):
        for descriptor in descriptors:
            toolchain, version = _parse_descriptor(descriptor)
            if {"--activate", "-g", "--global"} & set(remainder):
                resolver.install_toolchain(toolchain, version or None)
    elif subcommand == "use" and descriptors:
        launch = _resolve_descriptor(descriptors[0])
        field = f"packageManager={launch.toolchain_name}@{launch.version}"
        return subprocess.call(["npm", "pkg", "set", field]) or subprocess.call(
            [launch.toolchain_name, "install"]
        )
    elif subcommand in ("--version", "-v", "--help", "-h"):
        print("clide's corepack: yarn and pnpm follow `packageManager`, and need no set-up.")
    elif subcommand not in _NO_OP_SUBCOMMANDS:
        raise InvalidInputError(
            f"corepack {quote_text(subcommand)} is not supported in the box."
            " Use `corepack use NAME@VERSION`, or edit `packageManager` in package.json."
        )
    return 0


def _parse_descriptor(descriptor: str) -> tuple[Toolchain, str]:
    name, _, reference = descriptor.partition("@")
    if name not in _MANAGER_COMMANDS or not (toolchain := find_toolchain(name)):
        raise InvalidInputError(
            f"{quote_text(descriptor)} is not yarn@VERSION or pnpm@VERSION."
            " For another package manager, set `packageManager` in package.json."
        )
    # pnpm's documentation uses tags such as latest-10.
    return toolchain, reference.partition("+")[0].removeprefix("latest-")


def _resolve_descriptor(descriptor: str) -> Launch:
    toolchain, version = _parse_descriptor(descriptor)
    try:
        requirement = Requirement(version_files.parse_version(toolchain, version))
    except ValueError as error:
        raise InvalidInputError(f"{escape_text(str(error))}. Correct the argument.") from None
    return resolver.resolve_launch(toolchain, toolchain.name, [], requirement)


def main() -> None:
    console.run_command_and_exit(lambda: sys.exit(run_corepack(sys.argv[1:])))
