"""The exit of the programs that may install a toolchain."""

import os
import signal
from collections.abc import Callable
from typing import NoReturn

from clide.util import console
from clide.util.errors import ClideError

# What a shell returns for a missing command, so that a script takes its fallback.
EXIT_NOT_FOUND = 127


def run_and_exit(function: Callable[[], int | None], error_status: int) -> NoReturn:
    """`function` must flush its output."""
    try:
        exit_status = function() or 0
    except (ClideError, OSError) as error:
        console.print_message(console.describe_error(error))
        exit_status = error_status
    except KeyboardInterrupt:
        exit_status = 128 + signal.SIGINT
    # py-rattler's threads can crash the interpreter's shutdown.
    os._exit(exit_status)
