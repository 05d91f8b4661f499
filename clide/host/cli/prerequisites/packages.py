"""Installs packages on the host with apt."""

import functools
import os
import shutil

from clide.host.cli import process
from clide.util import console
from clide.util.errors import PrerequisiteError

# --no-remove: removing a conflicting package would reconfigure the host.
INSTALL_COMMAND = [
    "apt-get",
    "install",
    "--yes",
    "--quiet",
    "--no-install-recommends",
    "--no-remove",
]
SBIN_DIRECTORIES = ["/usr/local/sbin", "/usr/sbin", "/sbin"]


def find_command(name: str) -> str | None:
    """Also search the sbin directories, which Debian omits from a non-root user's PATH."""
    return shutil.which(name, path=os.pathsep.join([*os.get_exec_path(), *SBIN_DIRECTORIES]))


def ensure_command(name: str, *packages: str) -> None:
    if not find_command(name):
        install_packages(*packages)


def install_packages(*packages: str) -> None:
    names = " ".join(packages)
    if not shutil.which("apt-get"):
        raise PrerequisiteError(f"Missing packages: {names}. Install them, then retry.")
    console.announce_install(f"install {names} with apt")
    update_package_lists()
    process.check_call(
        process.prefix_with_sudo(
            ["env", "DEBIAN_FRONTEND=noninteractive", *INSTALL_COMMAND, *packages]
        ),
        f"apt could not install {names}. Fix the error above, then retry.",
    )


@functools.cache
def update_package_lists() -> None:
    # One broken third-party source fails the update, but the install can still succeed.
    result = process.capture_output(process.prefix_with_sudo(["apt-get", "update"]))
    if result.returncode:
        console.print_message(
            f"apt-get update failed, continuing: {process.get_last_line(result.stderr)}"
        )
