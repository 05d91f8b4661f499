"""Prints the ids of this project's home and checkpoints, for `clide backup` and `clide restore`."""

import json
import os

from clide.runtime import paths
from clide.util.mounts import get_project_id
from entrypoint.provision import agent, workspace


def main() -> None:
    owner = workspace.select_owner(paths.WORKSPACE.stat())
    project = get_project_id(paths.WORKSPACE, os.environ.get("PROJECT_DIR", ""))
    home = agent.get_home_directory(owner).name
    print(json.dumps({"project": project, "home": home, "uid": owner.uid, "gid": owner.gid}))
