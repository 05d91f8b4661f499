"""Finds, pulls or bootstraps the Debian base image."""

import subprocess
import tempfile
from pathlib import Path

from clide.host.cli import process
from clide.host.cli.prerequisites import packages
from clide.host.cli.startup import images
from clide.util import console
from clide.util.errors import InvalidSettingsError, quote_text

OFFICIAL_IMAGE = "debian:trixie-slim"
BOOTSTRAPPED_IMAGE = "clide-base:trixie"


def ensure_base_image(configured_name: str) -> str:
    """Return the name of a base image that exists locally. `configured_name` may be empty."""
    for name in [configured_name] if configured_name else [OFFICIAL_IMAGE, BOOTSTRAPPED_IMAGE]:
        if images.has_image(name):
            return name
    if configured_name != BOOTSTRAPPED_IMAGE and _pull_image(configured_name or OFFICIAL_IMAGE):
        return configured_name or OFFICIAL_IMAGE
    if configured_name not in {"", BOOTSTRAPPED_IMAGE}:
        raise InvalidSettingsError(
            f"CLIDE_BASE_IMAGE: {quote_text(configured_name)} does not exist locally and cannot be"
            " pulled. Correct the name, or remove the setting."
        )
    _bootstrap_image()
    return BOOTSTRAPPED_IMAGE


def _pull_image(name: str) -> bool:
    console.print_message(f"Pulling {name}.")
    return subprocess.run(["docker", "pull", "--", name], check=False).returncode == 0


def _bootstrap_image() -> None:
    console.print_message(
        f"Building {BOOTSTRAPPED_IMAGE} from Debian packages, instead of {OFFICIAL_IMAGE}."
    )
    packages.ensure_command("mmdebstrap", "mmdebstrap", "debian-archive-keyring")
    with tempfile.TemporaryDirectory() as temp_directory:
        archive = Path(temp_directory, "base.tar")
        # Created first, so that this user still owns it after root writes to it.
        archive.touch()
        mmdebstrap = [
            "mmdebstrap",
            "--variant=minbase",
            "--include=ca-certificates",
            # Exclude what Debian's slim image excludes, also for packages installed later.
            *(f"--dpkgopt=path-exclude=/usr/share/{name}/*" for name in ("doc", "locale", "man")),
            "--dpkgopt=path-include=/usr/share/doc/*/copyright",
            "--dpkgopt=path-include=/usr/share/man/man[0-9]",
            '--customize-hook=rm -f "$1/etc/resolv.conf" "$1/etc/hostname"',
        ]
        process.check_call(
            process.prefix_with_sudo([*mmdebstrap, "trixie", archive]),
            "mmdebstrap failed. Fix the error above, or set CLIDE_BASE_IMAGE to a local Debian 13"
            " image.",
        )
        process.check_output(
            ["docker", "import", archive, BOOTSTRAPPED_IMAGE], "Cannot import the base image"
        )
