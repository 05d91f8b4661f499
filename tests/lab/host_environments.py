"""A monorepo in a box's workspace, with environments that the host's own tools installed."""

import json
import os
import subprocess
import sys

from scripts.lab_images import BOX_IMAGE

_UV_PROJECT = '[project]\nname = "{}"\nversion = "1"\nrequires-python = ">=3.11"\n'
_FILES = {
    ".gitignore": "node_modules/\n.venv/\nvenv/\n.tox/\ndist/\n",
    "pyproject.toml": _UV_PROJECT.format("top"),
    "services/api/pyproject.toml": _UV_PROJECT.format("api"),
    "services/new/pyproject.toml": _UV_PROJECT.format("new"),
    "package.json": json.dumps(
        {
            "name": "top",
            "workspaces": ["packages/*"],
            "dependencies": {"dep": "file:vendor/dep-1.0.0.tgz"},
        }
    ),
    # Another version than the root's, so npm cannot hoist it.
    "packages/web/package.json": json.dumps(
        {"name": "web", "dependencies": {"dep": "file:../../vendor/dep-2.0.0.tgz"}}
    ),
    "fixtures/node_modules/tracked/index.js": "module.exports = 0\n",
}
_INSTALL = """
    for version in 1 2; do
        mkdir -p vendor /tmp/dep; echo "module.exports = $version" >/tmp/dep/index.js
        echo '{"name": "dep", "version": "'$version'.0.0"}' >/tmp/dep/package.json
        npm pack --silent /tmp/dep --pack-destination vendor
    done
    npm install --no-audit
    for project in . services/api services/new; do uv lock --offline --project $project; done
    rm services/new/uv.lock
    git init -q; git add -A; git add -f fixtures
    git -c user.name=Test -c user.email=test@example.com commit -qm Start
"""
VIRTUAL_ENVIRONMENTS = (".venv", "services/api/.venv", "tools/venv", ".tox/py")
ENVIRONMENTS = (*VIRTUAL_ENVIRONMENTS, "node_modules", "packages/web/node_modules")


class HostProject:
    def __init__(self, box):
        self._box, self.root = box, box.workspace
        self._uid = os.getuid() or 1000
        for name, text in _FILES.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_text(text)
        self._set_owner()
        self.run(_INSTALL)
        for path in VIRTUAL_ENVIRONMENTS:
            self.create_venv(path)

    def create_venv(self, path):
        command = [sys.executable, "-m", "venv", "--without-pip", self.root / path]
        subprocess.run(command, check=True)
        self._set_owner()

    def _set_owner(self):
        if os.getuid() == 0:
            subprocess.run(["chown", "-hR", f"{self._uid}:{self._uid}", self.root], check=True)

    def run(self, script):
        """Run as the host's user, with the image's npm and git, which the host may lack."""
        output = self._box.lab.docker.containers.run(
            BOX_IMAGE,
            entrypoint=["bash", "-ec", script],
            user=str(self._uid),
            environment={"HOME": "/tmp", "npm_config_update_notifier": "false"},
            volumes=[f"{self.root}:/mnt"],
            working_dir="/mnt",
            network="none",
            remove=True,
        )
        return output.decode()

    def take_snapshot(self, environments=ENVIRONMENTS):
        """Return a value that changes when a file is added, removed, replaced or written."""
        statuses = {
            path: path.lstat()
            for environment in environments
            for path in (self.root / environment).rglob("*")
        }
        assert statuses
        return {
            path: (status.st_ino, status.st_mtime_ns)
            for path, status in statuses.items()
            if path.is_symlink() or not path.is_dir()
        }
