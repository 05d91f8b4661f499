"""The real Dev Container CLI. It contacts its vendor at each start, so it runs in the lab."""

import json
from pathlib import Path

from clide.host.verify.box import Result
from scripts.lab_images import build_image
from tests.paths import PROJECT

IMAGE = "clide-devcontainer"


class Desktop:
    """A user's machine, on which `clide devcontainer` has been run in the project directory."""

    def __init__(self, lab, home, project, *options):
        build_image("devcontainer", Path(__file__).with_name("devcontainer"))
        self._options, self.config = options, home / "config"
        self.container = lab.start_container(
            IMAGE,
            None,
            working_dir=str(project),
            volumes=[
                f"{home}:{home}",
                f"{PROJECT}:/clide:ro",
                "/var/run/docker.sock:/var/run/docker.sock",
            ],
            environment={
                "PYTHONPATH": "/clide",
                "ANTHROPIC_API_KEY": "canary-editor-desktop",
                "SSH_AUTH_SOCK": "/ssh",
            },
        )
        result = self.run_cli("devcontainer", "--json")
        assert result.succeeded, result.stderr
        self.generated = json.loads(result.stdout)
        self.file = f"{self.generated['folder']}/.devcontainer/devcontainer.json"

    def run(self, *argv):
        exit_code, streams = self.container.exec_run(list(argv), demux=True)
        return Result(exit_code, *((stream or b"").decode() for stream in streams))

    def run_cli(self, *argv, config=None):
        """Run `clide` with an XDG_CONFIG_HOME that the editor's environment lacks."""
        python = ["env", f"XDG_CONFIG_HOME={config or self.config}", "/opt/clide/venv/bin/python"]
        return self.run(*python, "-m", "clide.cli", *self._options, *argv)

    def up(self, *options, command_prefix=()):
        workspace_option = f"--workspace-folder={self.generated['folder']}"
        return self.run(*command_prefix, "devcontainer", "up", workspace_option, *options)

    @property
    def exec_command(self):
        labels = [f"--id-label={label}" for label in self.generated["labels"]]
        return ["devcontainer", "exec", f"--workspace-folder={self.generated['folder']}", *labels]

    def run_as_agent(self, command):
        return self.run(*self.exec_command, "bash", "-c", command)

    def read_configuration(self):
        return json.loads(self.run("tail", "-n+2", self.file).stdout)

    def read_docker_calls(self):
        return self.run("cat", "/tmp/docker.calls").stdout
