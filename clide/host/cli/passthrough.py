"""`shell`, `exec` and the agents: arguments, streams, signals and exit codes pass through
unchanged.

Scripts call these in loops, so this module imports neither Typer nor the settings.
"""

import os
import signal
import subprocess
import sys
from pathlib import Path
from typing import NoReturn

from clide.host.cli import box, process, projects
from clide.host.cli.box import Box
from clide.util import console, signals
from clide.util.error_statuses import EXIT_WRAPPER_FAILURE
from clide.util.errors import ClideError

_BUILT_IN_SUMMARIES = {
    "shell": "Open a shell in the box. Arguments are passed to bash.",
    "exec": "Run a command in the box as the agent's user: clide exec COMMAND [ARGUMENT...]",
    "gh": "Run gh in the box.",
}
SHARED_WINDOW_COMMAND = ("/usr/local/bin/clide-helper", "shared-window")
# A terminal sends these to the whole process group. The others go to one process.
_PROCESS_GROUP_SIGNALS = signals.get_available_signals("SIGHUP", "SIGINT", "SIGQUIT")
_FORWARDED_SIGNALS = (
    *_PROCESS_GROUP_SIGNALS,
    *signals.get_available_signals("SIGTERM", "SIGUSR1", "SIGUSR2"),
)
# Docker's default detach keys would intercept Ctrl-P.
_DETACH_KEYS = "ctrl-^,ctrl-],ctrl-^"
# The engine sets the size only after the command starts, and the box may lack this terminfo entry.
_PREPARE_TERMINAL_SCRIPT = """
stty cols "$1" rows "$2"; shift 2
infocmp >/dev/null 2>&1 || export TERM=xterm-256color
exec "$@"
"""
# bash's command_not_found_handle says what provides a missing command.
_FIND_COMMAND_SCRIPT = """
command -v -- "$1" >/dev/null && exec "$@"
exec /bin/bash -c '"$@"' clide "$@"
"""
_SEND_SIGNAL_SCRIPT = """
for pid in $(pgrep -P 0); do
    grep -qs "^Max file locks  *$1 " "/proc/$pid/limits" && kill -s "$2" -- "$3$pid" && exit
done
exit 1
"""


def is_passthrough_command(name: str) -> bool:
    return name in _BUILT_IN_SUMMARIES or name in get_summaries()


def get_summaries() -> dict[str, str]:
    """Return each command's help text, in the order of `clide --help`."""
    from clide.catalog.agents import list_agent_names  # Lazy, so that `clide exec` skips it.

    summaries = {name: _BUILT_IN_SUMMARIES[name] for name in ("shell", "exec")}
    for name in list_agent_names():
        summaries[name] = f"Run {name} in the box, shared with the browser terminal."
    return summaries | _BUILT_IN_SUMMARIES


def run_command(name: str, arguments: list[str]) -> NoReturn:
    command = _build_command(name, arguments)
    if name == "exec" and not {"/", "="} & set(command[0]):
        command = ["/bin/sh", "-c", _FIND_COMMAND_SCRIPT, "clide", *command]
    try:
        sys.exit(
            run_as_agent(ensure_box_running(refresh_import=name not in ("exec", "gh")), command)
        )
    except (ClideError, OSError) as error:
        console.print_message(console.describe_error(error))
        sys.exit(EXIT_WRAPPER_FAILURE)


def ensure_box_running(*, refresh_import: bool = False) -> Box:
    project = projects.get_explicit_project() or projects.find_enclosing_project(
        projects.get_current_directory()
    )
    if project and (running_box := box.find_box(project)):
        if refresh_import:
            from clide.host.cli.imports.refresh import refresh_export

            refresh_export(project)
        running_box.wait_for_boot()
        return running_box
    from clide.host.cli.startup import up

    project = project or up.resolve_project(None)
    up.print_settings_path(project)
    with console.redirect_stdout_to_stderr():
        up.build_and_start(project, rebuild=False)
    return box.require_running_box()


def run_as_agent(running_box: Box, command: list[str]) -> int:
    """Run `command` and return its exit status.

    `docker exec` forwards no signals, so a second `docker exec` sends them. It identifies the
    process by its RLIMIT_LOCKS value, which Linux ignores. Unlike an environment variable, a limit
    stays readable whatever the command does.
    """
    is_agent_window = command[0] == SHARED_WINDOW_COMMAND[0]
    if is_agent_window:
        running_box.require_same_version()
    marker = str(int.from_bytes(os.urandom(6)) + 1)
    options = ["--interactive", f"--detach-keys={_DETACH_KEYS}"]
    if _has_terminal():
        options += ["--tty", "--env=TERM", "--env=COLORTERM"]
        size = map(str, os.get_terminal_size())
        command = ["sh", "-c", _PREPARE_TERMINAL_SCRIPT, "clide", *size, *command]
    if working_directory := get_box_working_directory(running_box):
        command = ["env", "-C", working_directory, *command]
    enter_command = ["clide-enter", "prlimit", f"--locks={marker}:", "--"]
    client_command = ["docker", "exec", *options, running_box.container, *enter_command, *command]
    if is_agent_window and sys.platform != "win32":
        from clide.host.cli.paste import input_relay

        with input_relay.start_client(client_command, running_box) as client:
            return _wait_for_client(client, running_box, marker)
    # Without a new session, Ctrl-C would terminate the client before the command has handled it.
    client = subprocess.Popen(client_command, start_new_session=not _has_terminal())
    return _wait_for_client(client, running_box, marker)


def _wait_for_client(client: subprocess.Popen[bytes], running_box: Box, marker: str) -> int:
    """Forward signals to the process with `marker` until `client` exits, and return its status."""

    def send_signal(signal_number: int) -> bool:
        target = (
            signal.Signals(signal_number).name[3:],
            "-" if signal_number in _PROCESS_GROUP_SIGNALS else "",
        )
        kill_command = running_box.build_exec_command(
            "clide-enter", "sh", "-c", _SEND_SIGNAL_SCRIPT, "sh", marker, *target
        )
        return process.capture_output(kill_command).returncode == 0

    def forward_signal(signal_number: int, _frame: object) -> None:
        # The command may not have started yet.
        if not any(send_signal(signal_number) for _ in range(5)):
            client.terminate()

    for signal_number in _FORWARDED_SIGNALS:
        if signal.getsignal(signal_number) != signal.SIG_IGN:
            signal.signal(signal_number, forward_signal)
    exit_status = client.wait()
    if -exit_status in signals.get_available_signals("SIGPIPE"):
        send_signal(-exit_status)
    return exit_status if exit_status >= 0 else 128 - exit_status


def _build_command(name: str, arguments: list[str]) -> list[str]:
    if name == "shell":
        return ["bash", "-l", *arguments]
    if name not in _BUILT_IN_SUMMARIES and _has_terminal():
        return [*SHARED_WINDOW_COMMAND, name, *arguments]
    if name != "exec":
        return [name, *arguments]
    if arguments[:1] in (["-h"], ["--help"]):
        print(_BUILT_IN_SUMMARIES[name])
        sys.exit(0)
    if command := arguments[1:] if arguments[:1] == ["--"] else arguments:
        return command
    console.print_message(
        "Missing command. Run, for example, `clide exec ls -l`, or use `clide shell`."
    )
    sys.exit(2)


def _has_terminal() -> bool:
    """A tty in the box would merge stdout and stderr, so any redirection disables it."""
    return all(map(os.isatty, range(3)))


def get_box_working_directory(running_box: Box) -> str | None:
    workspace, current_directory = projects.get_workspace(running_box.project), Path.cwd()
    if workspace and workspace in current_directory.parents:
        return f"/workspace/{current_directory.relative_to(workspace).as_posix()}"
    return None
