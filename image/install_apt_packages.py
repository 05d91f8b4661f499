"""Install the Debian packages named in CLIDE_APT_PACKAGES."""

import json
import os
import re
import subprocess
import sys

# Debian's rule for names, excluding a trailing "-", which tells apt to remove the package.
PACKAGE_NAME_PATTERN = re.compile(r"[a-z0-9][a-z0-9+.-]*[a-z0-9+]")


def parse_package_names(setting: str) -> list[str]:
    names = setting.replace(",", " ").split()
    for name in names:
        if not PACKAGE_NAME_PATTERN.fullmatch(name):
            raise ValueError(
                f"CLIDE_APT_PACKAGES: {json.dumps(name)} is not a Debian package name. List only"
                " names, as in golang, cmake."
            )
    return names


if __name__ == "__main__":
    try:
        packages = parse_package_names(os.environ["CLIDE_APT_PACKAGES"])
    except ValueError as error:
        sys.exit(f"clide: {error}")
    if packages and subprocess.run(["apt-install", *packages], check=False).returncode:
        sys.exit(
            "clide: CLIDE_APT_PACKAGES: apt failed; see the output above. List Debian 13 packages."
        )
