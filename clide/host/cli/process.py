"""Runs subprocesses and reports a failure as a one-line error."""

import errno
import os
import signal
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from clide.util import console, signals
from clide.util.errors import ClideError, PrerequisiteError

Command = Sequence[str | Path]


def check_call(command: Command, error_message: str, env: Mapping[str, str] | None = None) -> None:
    """Run with inherited output. On failure raise `error_message`, which gives cause and fix."""
    if subprocess.run(command, env=_build_environment(env), check=False).returncode:
        raise ClideError(error_message)


@contextmanager
def suppress_broken_pipe() -> Iterator[None]:
    """For writes to a subprocess that may have exited: its stderr explains more than EPIPE."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.EPIPE, errno.EINVAL):  # Windows reports EINVAL.
            raise


def capture_output(
    command: Command, env: Mapping[str, str] | None = None, stdin: str = ""
) -> subprocess.CompletedProcess[str]:
    """Capture the output. The caller checks the return code."""
    return subprocess.run(
        command,
        env=_build_environment(env),
        input=stdin,
        encoding="utf-8",
        capture_output=True,
        errors="replace",
        check=False,
    )


def check_output(command: Command, error_message: str, env: Mapping[str, str] | None = None) -> str:
    """Return stdout. On failure raise `error_message` followed by the last line of stderr."""
    result = capture_output(command, env)
    if result.returncode:
        raise ClideError(f"{error_message}: {get_last_line(result.stderr)}")
    return result.stdout.strip()


def get_last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2].strip()


def install_termination_handlers() -> None:
    """Raise KeyboardInterrupt on SIGTERM and SIGHUP, so that cleanup runs. Respects `nohup`."""
    for signal_number in signals.get_available_signals("SIGTERM", "SIGHUP"):
        if signal.getsignal(signal_number) == signal.SIG_DFL:
            signal.signal(signal_number, signal.default_int_handler)


def prefix_with_sudo(command: Command) -> Command:
    if console.is_root():
        return command
    import shutil  # It loads three compression libraries, which every command would wait for.

    if not shutil.which("sudo"):
        raise PrerequisiteError(
            "This step requires root, and sudo is not installed. Run scripts/setup as root."
        )
    return ["sudo", *command]


def _build_environment(extra: Mapping[str, str] | None) -> dict[str, str]:
    return {**os.environ, **(extra or {})}
