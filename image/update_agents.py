"""Upgrade each installed agent from its locked version to the latest. No install script runs."""

import json
import subprocess
import sys
from pathlib import Path

AGENTS_DIRECTORY = Path("/opt/agents")

if __name__ == "__main__":
    for manifest in sorted(AGENTS_DIRECTORY.glob("*/package.json")):
        directory = manifest.parent
        latest_specs = [
            f"{name}@latest" for name in json.loads(manifest.read_text())["dependencies"]
        ]
        install_command = ["npm", "install", "--ignore-scripts", "--save-exact", *latest_specs]
        subprocess.run(install_command, cwd=directory, check=True)
        if not (AGENTS_DIRECTORY / "bin" / directory.name).exists():
            sys.exit(
                f"clide: The newest {directory.name} has moved its command. Upgrade clide first."
            )
