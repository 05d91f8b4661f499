"""For bash's command_not_found_handle: `COMMAND ARGUMENT...` prints what provides COMMAND."""

import glob
import os
import shlex
import sys
from contextlib import suppress
from pathlib import Path

from clide.agent.toolchains import package_json, project_tools, store, version_files
from clide.catalog import toolchains
from clide.util import console
from clide.util.errors import ClideError, escape_text, quote_text

_INSTALL_COMMAND_BY_MISE_BACKEND = {
    "npm": "npm install --global {name}@{version}",
    "pipx": "pipx install {name}=={version}",
    "cargo": "cargo install {name}@{version}",
    "gem": "gem install {name}:{version}",
    "go": "go install {name}@v{version}",
}


def describe_provider(command: str, directory: Path) -> str:
    home = store.get_home_directory()
    for path in sorted(home.glob(f".*/bin/{glob.escape(command)}")):
        if os.access(path, os.X_OK):
            return (
                f"Only the shells that read ~/.bashrc can have {_quote(path.parent)} on PATH."
                f" For every session, run: ln -s {_quote(path)} ~/.local/bin/"
            )
    for parent in (directory, *directory.parents):
        for name in ("node_modules/.bin", ".venv/bin"):
            if (path := parent / name / command).is_file():
                return f"The project has it. Run: {_quote(path)}"
    return (
        _describe_package_manager(command, directory)
        or _describe_mise_tool(command, directory)
        or f"If a package has that name, run: clide install {_quote(command)}"
    )


def _describe_package_manager(command: str, directory: Path) -> str | None:
    for path in version_files.find_files(toolchains.load_toolchain("node"), directory):
        if path.name != "package.json":
            continue
        manifest = package_json.parse_manifest(path, version_files.read_text(path))
        if version := package_json.get_package_manager(manifest, command).partition("+")[0]:
            # The npm package of that name may belong to a stranger.
            return (
                f"package.json requests {quote_text(f'{command}@{version}')}, which clide does not"
                " know. Install it as the project's README or CONTRIBUTING.md says;"
                " `clide blocked` lists the hosts that were denied."
            )
    return None


def _describe_mise_tool(command: str, directory: Path) -> str | None:
    files = version_files.find_files(toolchains.Toolchain(command, []), directory)
    for entry, version in project_tools.read_project_tools(files).items():
        backend, _, name = entry.partition(":")
        template = _INSTALL_COMMAND_BY_MISE_BACKEND.get(backend)
        if template and name.rpartition("/")[2] == command:
            if version == "latest" and backend != "go":
                template = template.partition("{name}")[0] + "{name}"
            text = template.replace("v{", "{") if version[0] in "lv" else template
            words = (word.format(name=name, version=version) for word in text.split())
            return f"mise's configuration requests it. Run: {' '.join(map(_quote, words))}"
    return None


def _quote(value: str | Path) -> str:
    return escape_text(shlex.quote(str(value)))


def main() -> None:
    with suppress(ClideError, OSError, ValueError):
        console.print_message(describe_provider(sys.argv[1], Path.cwd()))


if __name__ == "__main__":
    main()
