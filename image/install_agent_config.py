"""Usage: install_agent_config.py DESCRIPTOR_DIRECTORY ETC_DIRECTORY

Creates each descriptor's `etc_files` and `etc_symlinks`, since /etc is read-only at run time.
"""

import os
import sys
import tomllib
from pathlib import Path

# The boot writes the managed files here. It equals RULES_DIRECTORY in clide/lib/guard/rules.py.
MANAGED_DIRECTORY = Path("/run/clide/guard")


def install_config(descriptor_path: Path, etc_directory: Path) -> None:
    descriptor = tomllib.loads(descriptor_path.read_text())
    for name, content in descriptor.get("etc_files", {}).items():
        path = etc_directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content)
    for name, managed_name in descriptor.get("etc_symlinks", {}).items():
        path = etc_directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        # The base image may have a file of its own there.
        path.unlink(missing_ok=True)
        path.symlink_to(MANAGED_DIRECTORY / managed_name)


def main(descriptor_directory: str, etc_directory: str) -> None:
    os.umask(0o022)
    for descriptor_path in sorted(Path(descriptor_directory).glob("*.toml")):
        install_config(descriptor_path, Path(etc_directory))


if __name__ == "__main__":
    main(*sys.argv[1:])
