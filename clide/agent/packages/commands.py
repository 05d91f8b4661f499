"""Writes the scripts that put the installed commands on PATH."""

import shlex
import shutil
from contextlib import suppress
from pathlib import Path

from clide.agent.packages import relocation
from clide.agent.packages.tree import Manifest
from clide.catalog.packages import load_package_catalog
from clide.runtime import paths

# The last match wins. Debian's own wrappers for PostgreSQL expect clusters that root created.
_COMMAND_PATTERNS = ("usr/games/*", "usr/sbin/*", "usr/bin/*", "usr/lib/postgresql/*/bin/*")
_SOURCE_DIRECTORY = Path(__file__).with_name("scripts")


def write_commands(tree: Path, manifest: Manifest) -> None:
    scripts = {
        path.name: _render_image_check(path.name, manifest.image_digest)
        # A caller may have replaced or dropped LD_LIBRARY_PATH.
        + f". {paths.PACKAGE_VARIABLES}\n"
        + _render_exec(relocation.get_installed_path(str(path.relative_to(tree))))
        for pattern in _COMMAND_PATTERNS
        for path in sorted(tree.glob(pattern))
        if not path.is_dir() and not shutil.which(path.name, path=paths.IMAGE_PATH)
    }
    for name, package in manifest.conda.items():
        spec = shlex.quote(f"{name}@{package['version']}")
        for command in package["commands"]:
            executable = f"{package['prefix']}/bin/{command}"
            # A backup has this script, but not the prefix.
            scripts[command] = (
                f"[ -e {shlex.quote(executable)} ] ||"
                f" /usr/local/bin/clide install {spec} >&2"
                f" || exit\n{_render_exec(executable)}"
            )
    # Debian's directory for Perl's extensions has the version in its name.
    for extensions in tree.glob("usr/lib/*/perl5/5.*"):
        with suppress(FileExistsError):
            (tree / "usr/lib/perl5").symlink_to(extensions.relative_to(tree / "usr/lib"))
    directory = tree / "usr" / paths.PACKAGE_COMMANDS.name
    shutil.rmtree(directory, ignore_errors=True)
    for command, script in scripts.items():
        _write_script(directory / command, script)


def install_image_commands() -> None:
    """Runs in the image's build. Only the agent's PATH has these directories."""
    for link, name in ((paths.PACKAGES, "usr"), (paths.PACKAGE_CONFIG, "etc")):
        link.symlink_to(paths.AGENT_HOME_LINK / paths.PACKAGE_TREE_IN_HOME / name)
    for program in ("sudo", "apt", "apt-get", "apt-cache"):
        _write_script(
            paths.PACKAGE_SHIMS / program,
            _render_exec(paths.PYTHON, "-I", "-m", "clide.agent.packages.shims", program),
        )
    for name in ("chromium", "chromium-browser", "chromium-headless-shell", "google-chrome"):
        (paths.PACKAGE_SHIMS / name).symlink_to(_SOURCE_DIRECTORY / "chromium")
    (_SOURCE_DIRECTORY / "chromium").chmod(0o755)
    # Playwright's and Puppeteer's channel "chrome".
    if not (chrome := Path("/opt/google/chrome/chrome")).exists():
        chrome.parent.mkdir(parents=True, exist_ok=True)
        chrome.symlink_to(_SOURCE_DIRECTORY / "chromium")
    for package, commands in load_package_catalog().on_demand.items():
        for command in commands:
            _write_script(paths.ON_DEMAND_COMMANDS / command, render_on_demand(package, command))


def render_on_demand(package: str, command: str) -> str:
    executable = paths.PACKAGE_COMMANDS / command
    return (
        f"[ -x {executable} ] ||"
        f" /usr/local/bin/clide install {package} >&2 </dev/null || exit 127\n"
        + _render_exec(str(executable))
    )


def _render_image_check(command: str, image_digest: str) -> str:
    """If the reinstallation fails, the script goes on to the files that are there."""
    search_path = f"{paths.PACKAGE_COMMANDS}:{paths.IMAGE_PATH}"
    return (
        f"read -r _clide_digest <{paths.IMAGE_PACKAGES_DIGEST}\n"
        f'[ "$_clide_digest" != {shlex.quote(image_digest)} ] &&'
        f" {paths.PYTHON} -I -m clide.agent.packages.installer >&2 </dev/null &&"
        f' exec "$(PATH={search_path} command -v {shlex.quote(command)})" "$@"\n'
    )


def _render_exec(*argv: str) -> str:
    return f'exec {shlex.join(argv)} "$@"\n'


def _write_script(path: Path, body: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}")
    path.chmod(0o755)


if __name__ == "__main__":
    install_image_commands()
