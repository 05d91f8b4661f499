"""Entry point of each agent's command: prepares the home directory, then execs the agent CLI."""

import json
import os
import signal
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NoReturn

from clide.agent import imports
from clide.agent.launcher import arguments, home_files
from clide.agent.launcher.checkpoint import wait_for_checkpoint
from clide.catalog import agents
from clide.catalog.agents import Agent
from clide.catalog.variables import expand_recursively, expand_variables
from clide.lib import agent_adapters
from clide.lib.guard.context import AGENT_BIN_DIRECTORY
from clide.lib.guard.rules import Rules
from clide.util.errors import ClideError, PermissionDeniedError, quote_text
from clide.util.locks import acquire_lock

_ACCOUNT_FILE = "/run/clide/agent/account.json"
_INSTRUCTIONS_FILE = "/run/clide/agent/instructions.md"
_IMAGE_NODE = "/usr/local/bin/node"
_MAX_SHEBANG_BYTES = 256


def launch_agent(name: str, user_arguments: list[str]) -> NoReturn:
    _require_agent_user(name)
    _refresh_login_variables()
    rules = Rules.from_file()
    agent = _add_mounts(agents.load_agent(name), rules.mounts)
    imports.apply_if_outdated(os.environ["HOME"])
    cli_arguments = arguments.build_arguments(
        agent, os.environ.get("CLIDE_MODE") or "bypassPermissions", user_arguments
    )
    brokered_environment = agent.brokered_environment if _is_brokered(agent, os.environ) else {}
    environment = {**agent.environment, **brokered_environment, **os.environ}
    is_plain = arguments.is_plain_command(agent, user_arguments)
    launch_config = agent_adapters.LaunchConfig(
        cli_arguments, environment, Path(os.path.realpath("/proc/self/cwd")), is_plain=is_plain
    )
    agent_adapters.load_adapter(name).configure_launch(launch_config, rules)
    prepare_home(agent, os.environ, home_files.read_file(_INSTRUCTIONS_FILE))
    if not is_plain:
        wait_for_checkpoint(name)
    for signal_number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(signal_number, signal.SIG_DFL)
    command = _build_command(AGENT_BIN_DIRECTORY + name)
    os.execve(command[0], [*command, *launch_config.arguments], launch_config.environment)


def _build_command(executable: str) -> list[str]:
    """A script's `env node` would find the project's version of Node.js, which may be too old."""
    with open(executable, "rb") as file:
        first_line = file.readline(_MAX_SHEBANG_BYTES)
    words = first_line.split()
    if words[:1] == [b"#!/usr/bin/env"] and b"node" in words:
        return [_IMAGE_NODE, *map(os.fsdecode, words[words.index(b"node") + 1 :]), executable]
    return [executable]


def prepare_home(agent: Agent, environment: Mapping[str, str], instructions_text: bytes) -> None:
    with acquire_lock(environment["HOME"]):
        for name, defaults in agent.seeds.items():
            with _warn_on_os_error(expand_variables(name, environment)) as path:
                home_files.seed_settings(path, expand_recursively(defaults, environment))
        for name, login in agent.logins.items():
            with _warn_on_os_error(expand_variables(name, environment)) as path:
                if _is_brokered(agent, environment):
                    home_files.write_placeholder_login(path, expand_recursively(login, environment))
                else:
                    home_files.restore_own_login(path)
        instruction_paths = [expand_variables(name, environment) for name in agent.instructions]
        with _warn_on_os_error(
            next(filter(os.path.exists, instruction_paths), instruction_paths[-1])
        ) as path:
            home_files.update_instructions(path, instructions_text)


def _add_mounts(agent: Agent, targets: Sequence[str]) -> Agent:
    """Return a descriptor with which the agent uses `targets` without asking for permission."""
    flags = [f"{agent.mount_flag}={target}" for target in targets if agent.mount_flag]
    seeds = {
        name: agent.seeds.get(name, {}) | dict.fromkeys(targets, value)
        for name, value in agent.mount_seeds.items()
    }
    return agent._replace(arguments=[*flags, *agent.arguments], seeds={**agent.seeds, **seeds})


def _require_agent_user(name: str) -> None:
    """Root must not read the home, and a shell from `exec -u` has no placeholder and no mode."""
    if os.getuid() == 0 or "CLIDE_FIREWALL" not in os.environ:
        raise PermissionDeniedError(
            f"{name} needs the agent's account and environment. "
            f"Run `docker compose exec web clide-enter {name}`."
        )


def _refresh_login_variables() -> None:
    """The shell may have started before a switch between a key, a token and an own login."""
    login_variables = json.loads(home_files.read_file(_ACCOUNT_FILE))["logins"]
    inherited_names = os.environ.get("CLIDE_LOGINS", "")
    if inherited_names != login_variables["CLIDE_LOGINS"]:
        for variable in inherited_names.split(","):
            os.environ.pop(variable, None)
        os.environ.update(login_variables)


def _is_brokered(agent: Agent, environment: Mapping[str, str]) -> bool:
    return agent.provider not in environment.get("CLIDE_OWN_LOGIN", "").split(",")


@contextmanager
def _warn_on_os_error(path: str) -> Iterator[str]:
    """An unwritable file causes at most a first-run prompt, so the agent still starts."""
    try:
        yield path
    except OSError as error:
        print(
            f"clide: Cannot update {quote_text(path)}: {error.strerror}. Make it a writable file"
            " in the home directory.",
            file=sys.stderr,
        )


def main() -> NoReturn:
    try:
        launch_agent(os.path.basename(sys.argv[0]), sys.argv[1:])
    except ClideError as error:
        sys.exit(f"clide: {error}")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
