"""Completes a download of Playwright's: adds Chromium's libraries, or substitutes Debian's build.

scripts/playwright-hook.cjs runs this. Exit status 0 tells Playwright that the download succeeded.
"""

import re
import sys
import zipfile
from pathlib import Path

from clide.agent.packages import commands, installer
from clide.catalog.packages import load_package_catalog
from clide.runtime import paths
from clide.util import console
from clide.util.errors import ClideError

_DOWNLOAD_NAME = re.compile(r"playwright-download-(chromium-headless-shell|chromium|ffmpeg)-")
# Where the download process only fetches an archive, and its parent unpacks it.
_ARCHIVE_MEMBERS = {"chromium": "chrome-linux/chrome", "ffmpeg": "ffmpeg-linux"}


def complete_download(
    exit_status: str, archive_path: str, browser_directory: str, executable_path: str
) -> None:
    match = _DOWNLOAD_NAME.match(Path(archive_path).name)
    if exit_status == "0":
        if match and match[1] != "ffmpeg":
            _install_names(load_package_catalog().chromium_libraries)
        return
    if not match:
        raise ClideError(
            "Only Chromium has a substitute for a failed download. Run `playwright install"
            " chromium`, or `clide request @playwright` if `clide blocked` lists the download."
        )
    name = match[1]
    console.print_message(f"Playwright's download failed, so it will use Debian's {name}.")
    if name == "ffmpeg":
        # Only video recording needs it, and it is large.
        script = f"#!/bin/sh\n{commands.render_on_demand(name, name)}"
    else:
        _install_names([name])
        script = f'#!/bin/sh\nexec {paths.PACKAGE_SHIMS / name} "$@"\n'
    if not executable_path:
        with zipfile.ZipFile(archive_path, "w") as archive:
            archive.writestr(_ARCHIVE_MEMBERS[name], script)
        return
    executable = Path(executable_path)
    executable.parent.mkdir(parents=True, exist_ok=True)
    executable.write_text(script)
    executable.chmod(0o755)
    Path(browser_directory, "INSTALLATION_COMPLETE").touch()


def _install_names(names: list[str]) -> None:
    installer.install_packages([installer.Request(name) for name in names], is_debian_only=True)


if __name__ == "__main__":
    console.run_command_and_exit(lambda: complete_download(*sys.argv[1:]))
