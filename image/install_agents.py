"""Install the agents named in CLIDE_AGENTS, each from its lock file in agents/.

No package's install script runs, and neither does an agent: each contacts its vendor on start.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

LOCK_DIRECTORY = Path(__file__).parent / "agents"
DESTINATION = Path("/opt/agents")
BIN_DIRECTORY = DESTINATION / "bin"
LAUNCHER = Path("/usr/local/bin/clide-launch")


def parse_agent_names(setting: str) -> list[str]:
    available_names = sorted(lock.parent.name for lock in LOCK_DIRECTORY.glob("*/package.json"))
    names = setting.lower().replace(",", " ").split()
    if names == ["none"]:
        return []
    for name in names:
        if name not in available_names:
            raise ValueError(
                f"CLIDE_AGENTS: {json.dumps(name)} is not an agent. "
                f"Choose from {', '.join(available_names)}, or write none alone."
            )
    return sorted(set(names)) or available_names


def install_agent(name: str) -> None:
    directory = DESTINATION / name
    directory.mkdir(parents=True)
    for file in ("package.json", "package-lock.json"):
        shutil.copyfile(LOCK_DIRECTORY / name / file, directory / file)
    subprocess.run(["npm", "ci", "--ignore-scripts"], cwd=directory, check=True)
    config = json.loads((directory / "package.json").read_text())["config"]
    (command,) = directory.glob(config["command"])
    # For example voice input, since the box has no microphone.
    for pattern in config.get("unusable", ()):
        (unusable_path,) = directory.glob(pattern)
        shutil.rmtree(unusable_path)
    BIN_DIRECTORY.mkdir(exist_ok=True)
    (BIN_DIRECTORY / name).symlink_to(command)
    LAUNCHER.with_name(name).symlink_to(LAUNCHER.name)


if __name__ == "__main__":
    try:
        agents = parse_agent_names(os.environ["CLIDE_AGENTS"])
    except ValueError as error:
        sys.exit(f"clide: {error}")
    for agent in agents:
        install_agent(agent)
