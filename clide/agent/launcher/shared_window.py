"""Runs an agent in a tmux window that both this terminal and the browser show.

It runs twice as the agent: once around the tmux client, and once in the window's `clide-pty`. The
two communicate through files, since tmux would alter arguments, keep a stale environment and lose
the exit status.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from clide.agent.terminal import tmux
from clide.catalog import agents

_BROWSER_SESSION = "main"
_DEFAULT_SIZE = (80, 24)
_EDITOR_SHELL = "bash"
_ONE_SHOT_FLAGS = {"-h", "--help", "--version", "-p", "--print", "--prompt"}
_FORWARDED_SIGNALS = (signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2)


def is_interactive_session(name: str, arguments: list[str]) -> bool:
    agent = agents.load_agent(name)
    if arguments and arguments[0] in (*agent.plain_commands, *agent.command_flags):
        return False
    return (_ONE_SHOT_FLAGS - set(agent.value_flags)).isdisjoint(arguments)


def run_in_shared_window(command: list[str]) -> int:
    """Closing this terminal ends only the tmux client, so the agent continues in the browser."""
    state_directory = Path(tempfile.mkdtemp(prefix="clide-"))
    (state_directory / "request").write_text(json.dumps([command, os.getcwd(), dict(os.environ)]))

    def forward_signal(signal_number: int, _frame: object) -> None:
        with suppress(OSError, ValueError):
            os.kill(int((state_directory / "pid").read_text()), signal_number)

    for signal_number in _FORWARDED_SIGNALS:
        signal.signal(signal_number, forward_signal)
    tmux.create_session(_BROWSER_SESSION, _DEFAULT_SIZE, "shell")
    window_command = [tmux.PTY_SERVER, "shared-window", str(state_directory)]
    session = state_directory.name
    client = subprocess.run(
        [
            *("tmux", "-u", "new-session", "-s", session, "-n", command[0], *window_command),
            *tmux.build_option_commands(session, destroy_unattached=True),
            *(";", "link-window", "-s", f"{session}:", "-t", f"={_BROWSER_SESSION}:"),
        ],
        executable=tmux.EXECUTABLE,
        check=False,
    )
    if not (state_directory / "result").exists():
        if not client.returncode:
            print(f"clide: Detached. `clide open` shows {command[0]} again.", file=sys.stderr)
        return client.returncode
    exit_status, screen = json.loads((state_directory / "result").read_text())
    shutil.rmtree(state_directory)
    print(screen)
    return int(exit_status)


def run_inside_window(state_directory: Path) -> None:
    from clide.agent.terminal.pty_server import PtyServer

    command, working_directory, environment = json.loads((state_directory / "request").read_text())
    os.chdir(working_directory)
    if not (executable := shutil.which(command[0], path=environment.get("PATH"))):
        result = [127, f"clide: {command[0]} is not installed. Add it to CLIDE_AGENTS."]
    else:
        server = PtyServer([executable, *command[1:]], environment)
        (state_directory / "pid").write_text(str(server.program.pid))
        server.run()
        if (exit_status := server.program.poll_exit_status()) is None:
            return
        # The window closes now, which would discard an error message or the command to resume.
        server.pane.read_variables()
        screen = server.pane.run_command("capture-pane", "-p", "-J", "-S", "-")
        result = [
            exit_status if exit_status >= 0 else 128 - exit_status,
            screen.decode(errors="replace").rstrip(),
        ]
    (state_directory / "result").write_text(json.dumps(result))


def main(program: str, *arguments: str) -> None:
    if program == _EDITOR_SHELL or is_interactive_session(program, list(arguments)):
        sys.exit(run_in_shared_window([program, *arguments]))
    os.execv("/usr/bin/env", ["env", "--default-signal", program, *arguments])
