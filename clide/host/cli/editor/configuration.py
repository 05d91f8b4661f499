"""The editor's configuration. It attaches to a running box, and cannot create one."""

import json
import sys
from typing import Any

from clide.host.cli import projects
from clide.host.cli.passthrough import SHARED_WINDOW_COMMAND
from clide.host.cli.projects import Project
from clide.util.errors import PrerequisiteError, quote_text

SERVICE = "web"
COMPOSE_FILE = "compose.yaml"
ATTACH_OPTION = "--opening"
# The sockets remain, so this only prevents programs from using them by accident.
_FORWARDED_VARIABLES = (
    "BROWSER",
    "DISPLAY",
    "GIT_ASKPASS",
    "REMOTE_CONTAINERS_IPC",
    "SSH_AUTH_SOCK",
    "VSCODE_GIT_IPC_HANDLE",
    "VSCODE_IPC_HOOK_CLI",
    "WAYLAND_DISPLAY",
)
_WINDOW_SETTINGS = {
    "git.terminalAuthentication": False,
    "git.useIntegratedAskPass": False,
    "github.gitAuthentication": False,
    "remote.autoForwardPorts": False,
    "remote.downloadExtensionsLocally": True,
}
# VS Code reads the dev.containers settings only from the host.
HOST_SETTINGS = _WINDOW_SETTINGS | {
    "dev.containers.copyGitConfig": False,
    "dev.containers.dockerCredentialHelper": False,
    "dev.containers.forwardWSLServices": False,
    "dev.containers.gitCredentialHelperConfigLocation": "none",
    "dev.containers.mountWaylandSocket": False,
}
_TERMINAL_SETTINGS = {
    # In tmux, so that its processes outlive the editor.
    "terminal.integrated.profiles.linux": {
        "clide": {
            "path": "/usr/local/bin/clide-enter",
            "args": [*SHARED_WINDOW_COMMAND, "bash", "-l"],
            # Otherwise the tab is titled "python".
            "overrideName": True,
        }
    },
    "terminal.integrated.defaultProfile.linux": "clide",
    "terminal.integrated.automationProfile.linux": {"path": "/bin/bash"},
}


def build_devcontainer_config(project: Project, name: str, user: str) -> dict[str, Any]:
    return {
        "name": name,
        "initializeCommand": _build_initialize_command(project, name),
        "dockerComposeFile": COMPOSE_FILE,
        "service": SERVICE,
        "workspaceFolder": "/workspace",
        # Numeric: the engine resolves the name only for uid 1000, and gives other uids root's
        # group.
        "remoteUser": user,
        "updateRemoteUserUID": False,
        "overrideCommand": False,
        "shutdownAction": "none",
        "userEnvProbe": "loginShell",
        "remoteEnv": dict.fromkeys(_FORWARDED_VARIABLES, ""),
        "otherPortsAttributes": {"onAutoForward": "ignore"},
        "customizations": {"vscode": {"settings": _WINDOW_SETTINGS | _TERMINAL_SETTINGS}},
    }


def build_compose_model(name: str) -> dict[str, Any]:
    """Return a model that only identifies the box.

    With the real files, the editor would make Compose read .env, and would start a stopped box
    without the entrypoint that configures the firewall. This model fails on a missing file instead.
    """
    failing_build = {
        "context": ".",
        "dockerfile": "only-clide-starts-the-box--open-this-directory-again",
    }
    return {"name": name, "services": {SERVICE: {"build": failing_build}}}


def format_json(content: dict[str, Any]) -> str:
    return json.dumps(content, indent=2) + "\n"


def _build_initialize_command(project: Project, name: str) -> list[str]:
    # An editor started from the desktop lacks the shell's PATH and variables.
    command = ["env", f"XDG_CONFIG_HOME={projects.get_config_home()}", sys.executable]
    command += ["-P", "-m", "clide.cli", f"--env-file={project.env_file}"]
    command += ["devcontainer", f"{ATTACH_OPTION}={name}"]
    for argument in command:
        if "${" in argument:
            raise PrerequisiteError(
                f"An editor would interpret part of {quote_text(argument, 200)} as a variable."
                " Rename that directory."
            )
    return command
