"""A host user with a git configuration of their own, and a box on their project."""

import json
import os
import subprocess
from pathlib import Path

from tests.lab.box import ENVIRONMENT

GLOBAL_CONFIG = """
[user]
name = Global Name
email = global@example.test
[safe]
directory = *
[init]
defaultBranch = main
[protocol "file"]
allow = always
"""


class GitHost:
    """`root` contains the user's home directory and repositories."""

    def __init__(self, root):
        self.root, self.home, self.box = root, root / "user", None
        self.project = root / "work/project"
        self.project.mkdir(parents=True)
        self.home.mkdir()
        self.variables = {}
        self.configure()

    def configure(self, config="", files=None, variables=None):
        (self.home / ".gitconfig").write_text(GLOBAL_CONFIG + config)
        for name, text in (files or {}).items():
            (self.home / name).parent.mkdir(parents=True, exist_ok=True)
            (self.home / name).write_text(text)
        self.variables = {
            "HOME": str(self.home),
            "XDG_CONFIG_HOME": str(self.home / ".config"),
            "DOCKER_CONFIG": os.environ.get("DOCKER_CONFIG", str(Path.home() / ".docker")),
            "GIT_CONFIG_NOSYSTEM": "1",
            "TZ": "UTC",
        } | (variables or {})

    def run(self, script):
        """Run `script` on the host, in the project, and return its output."""
        result = subprocess.run(
            ["bash", "-ec", script],
            cwd=self.project,
            env={"PATH": ENVIRONMENT["PATH"]} | self.variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            check=False,
        )
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout.strip()

    def run_in_box(self, script):
        result = self.box.run_as_agent(f"set -e; {script}")
        assert result.succeeded, result.stdout + result.stderr
        return result.stdout.strip()

    def run_cli(self, *arguments):
        inherited = self.box.cli_environment.items()
        environment = {name: value for name, value in inherited if not name.startswith("GIT_")}
        result = self.box.run_cli(*arguments, env=environment | self.variables)
        assert result.returncode == 0, result.stderr
        return result

    def list_findings(self):
        return json.loads(self.run_cli("hooks", "--json").stdout)["findings"]
