"""A shim's cache miss: `TOOLCHAIN COMMAND KEY FILE... -- ARGUMENT...` prints the launch script."""

import os
import sys
from contextlib import suppress
from pathlib import Path

from clide.agent.toolchains import project_tools, resolver, shims, store, version_files
from clide.agent.toolchains.entry_point import EXIT_NOT_FOUND, run_and_exit
from clide.agent.toolchains.model import Launch
from clide.catalog.toolchains import Toolchain, describe_tool, find_toolchain
from clide.runtime import paths
from clide.util import console

_COMPLETION_ARGUMENTS = {"__complete", "__completeNoDesc", "completion", "completions"}
_PROBE_OPTIONS = {
    "--version",
    "-version",
    "-V",
    "-vV",
    "--help",
    "-help",
    "-h",
    "--info",
    "--print",
}
# In a package manager, these do real work: `poetry env use`, `hatch version`, `yarn version`.
_RUNTIME_PROBE_SUBCOMMANDS = {"env", "help", "version"}


def is_probe(toolchain: Toolchain, command: str, files: list[Path], arguments: list[str]) -> bool:
    """True for shell completion, and for a version check in a project without the toolchain."""
    first_argument = arguments[0] if arguments else ""
    if "COMP_LINE" in os.environ or first_argument in _COMPLETION_ARGUMENTS:
        return True
    is_own_probe = version_files.get_hook(toolchain, "is_probe")
    if is_own_probe and is_own_probe(command, arguments):
        return True
    is_version_check = (
        first_argument in _PROBE_OPTIONS
        or (first_argument in _RUNTIME_PROBE_SUBCOMMANDS and not toolchain.requires)
        # Python's tools take it as --verbose.
        or (arguments == ["-v"] and toolchain.registry != "PyPI")
    )
    # Every Node.js project has a package.json, whichever package manager it uses.
    return is_version_check and not (
        any(path.name != "package.json" for path in version_files.select_files(toolchain, files))
        or version_files.find_requirement(toolchain, files)
    )


def _resolve_command(name: str, command: str, files: list[Path], arguments: list[str]) -> Launch:
    toolchain = find_toolchain(name) or describe_tool(name)
    if is_probe(toolchain, command, files, arguments):
        store.forbid_downloads(
            f"{command} is not installed yet. Its first real use installs it, as does"
            f" `clide install {name}`."
        )
    with console.redirect_stdout_to_stderr():
        try:
            return resolver.resolve_launch(toolchain, command, files)
        finally:
            sys.stdout.flush()


def print_launch_script(argv: list[str]) -> None:
    name, command, key, *remainder = argv
    separator_index = remainder.index("--")
    files = [Path(text) for text in remainder[:separator_index]]
    # Before the files are read, so that an edit during the installation invalidates the script.
    modification_times = {path: path.stat().st_mtime_ns for path in files}
    if name == paths.PROJECT_TOOLS_SHIM.name:
        project_tools.report_ignored_pins(files)
        launch = Launch(command, files, argv=["/usr/bin/env", "--"])
    else:
        launch = _resolve_command(name, command, files, remainder[separator_index + 1 :])
    with suppress(OSError):  # An installed toolchain still runs on a full disk.
        project_tools.write_project_shims(files, build_id=key.split()[0])
        shims.write_launch_script(launch, key, modification_times)
    sys.stdout.buffer.write(os.fsencode(shims.render_launch(launch)))
    sys.stdout.flush()


if __name__ == "__main__":
    run_and_exit(lambda: print_launch_script(sys.argv[1:]), EXIT_NOT_FOUND)
