"""`MANAGER ARGUMENT...` does what a README asks of rustup, asdf, mise, pyenv, rbenv or sdk.

Only bash's command_not_found_handle runs it. On PATH, it would pass for the real manager with
every script that looks for one.
"""

import os
import sys
from pathlib import Path

from clide.agent.toolchains import resolver, version_files
from clide.agent.toolchains.entry_point import EXIT_NOT_FOUND, run_and_exit
from clide.agent.toolchains.languages import rust
from clide.agent.toolchains.model import Requirement
from clide.catalog.toolchains import find_toolchain, load_toolchain
from clide.util import console
from clide.util.errors import InvalidInputError, NotFoundError, escape_text

_TOOLCHAIN_BY_MANAGER = {"rustup": "rust", "pyenv": "python", "rbenv": "ruby"}
_NO_OP_SUBCOMMANDS = ("env", "plugin", "plugin-add", "rehash", "reshim", "trust")
_RUSTUP_OPTIONS_WITH_VALUES = ("--profile", "--toolchain")


def run_manager(manager: str, arguments: list[str]) -> None:
    if manager == "mise" and arguments[:2] in (["exec", "--"], ["x", "--"]):
        os.execv("/usr/bin/env", ["env", *arguments[1:]])
    words = [
        word
        for previous, word in zip(["", *arguments], arguments, strict=False)
        if not word.startswith("-") and previous not in _RUSTUP_OPTIONS_WITH_VALUES
    ]
    name = _TOOLCHAIN_BY_MANAGER.get(manager)
    match words:
        case ["target" | "component" as kind, "add", *names] if name == "rust" and names:
            rust.add_packages(kind, names)
            _report_version(name)
        case ["show" | "update" | "version", *_] | ["toolchain", "install"] | ["install"] if name:
            _report_version(name)
        case ["toolchain", "install", version] | ["install", version] if name:
            _report_version(name, version)
        case ["install", tool, version] if not name and find_toolchain(tool):
            _report_version(tool, version)
        case [first, *rest] if first in _NO_OP_SUBCOMMANDS or (first == "install" and not rest):
            console.print_message(
                f"{manager} is not needed: each tool installs its pinned version on first use."
            )
        case _:
            raise NotFoundError(
                f"{manager} is not installed: each tool installs its pinned version on first use."
                " Edit the project's version file, or run `clide install NAME@VERSION`."
            )


def _report_version(name: str, version: str | None = None) -> None:
    """Install `version`, or else the working directory's, without making it the default."""
    toolchain = find_toolchain(name) or load_toolchain(name)
    try:
        requirement = (
            Requirement(version_files.parse_version(toolchain, version)) if version else None
        )
    except ValueError as error:
        raise InvalidInputError(f"{escape_text(str(error))}. Correct the argument.") from None
    files = version_files.find_files(toolchain, Path.cwd())
    launch = resolver.resolve_launch(toolchain, toolchain.commands[0], files, requirement)
    print(f"{toolchain.name} {launch.version or '(the image)'} is installed.", flush=True)


if __name__ == "__main__":
    run_and_exit(lambda: run_manager(sys.argv[1], sys.argv[2:]), EXIT_NOT_FOUND)
