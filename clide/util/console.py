"""Messages, confirmation prompts and error reporting for commands."""

import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NoReturn

from clide.util.error_statuses import EXIT_FAILURE
from clide.util.errors import CanceledError, ClideError, InvalidInputError, escape_text
from clide.util.garbage_collection import defer_collection


def print_message(text: str) -> None:
    print(f"clide: {text}", file=sys.stderr, flush=True)


def is_root() -> bool:
    return sys.platform != "win32" and os.geteuid() == 0


def announce_change(change_description: str) -> None:
    """Print the planned change, and require confirmation unless running as root or in CI."""
    print_message(f"About to {change_description}.")
    if not (is_root() or os.environ.get("CI")):
        _require_consent(change_description)


def announce_install(change_description: str) -> None:
    """Act as announce_change under scripts/. Otherwise always require confirmation."""
    if os.environ.get("CLIDE_RUN_BY_SCRIPT"):
        announce_change(change_description)
        return
    print_message(f"About to {change_description}.")
    _require_consent(change_description)


def _require_consent(change_description: str) -> None:
    if not sys.stdin.isatty():
        raise InvalidInputError(
            f"There is no terminal to ask on. Run this in one, or {change_description} yourself."
        )
    if not prompt_for_confirmation("Go ahead?"):
        raise CanceledError(
            f"Stopped. Run this again and answer y, or {change_description} yourself."
        )


def prompt_for_confirmation(question: str) -> bool:
    """Return False if stdin is not a terminal."""
    if not sys.stdin.isatty():
        return False
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in {"y", "yes"}


@contextmanager
def redirect_stdout_to_stderr() -> Iterator[None]:
    """Redirect fd 1 to stderr, and keep child processes from reading a piped stdin."""
    saved_stdin_fd, saved_stdout_fd = os.dup(0), os.dup(1)
    os.dup2(2, 1)
    if not os.isatty(0):
        with open(os.devnull) as null_device:
            os.dup2(null_device.fileno(), 0)
    try:
        yield
    finally:
        for fd, saved_fd in enumerate((saved_stdin_fd, saved_stdout_fd)):
            os.dup2(saved_fd, fd)
            os.close(saved_fd)


def describe_error(error: ClideError | OSError) -> str:
    if isinstance(error, FileNotFoundError) and error.filename == "docker":
        return "There is no docker command. Install Docker with Compose, then run this again."
    if isinstance(error, OSError):
        cause = escape_text(str(error)).removeprefix(f"[Errno {error.errno}] ")
        return f"{cause}. Fix that and run this again."
    return str(error)


def run_command_and_exit(main: Callable[[], None]) -> NoReturn:
    """Run `main`, and report a ClideError or OSError as one line instead of a traceback."""
    defer_collection()
    try:
        main()
    except (ClideError, OSError) as error:
        _exit_with_error(error)
    except RuntimeError as error:
        # Before Python 3.13, this is how Path.resolve() reports a symlink loop.
        if not (isinstance(error.__context__, OSError) and "Symlink loop" in str(error)):
            raise
        _exit_with_error(error.__context__)
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    sys.exit(0)


def _exit_with_error(error: ClideError | OSError) -> NoReturn:
    print_message(describe_error(error))
    sys.exit(EXIT_FAILURE)
