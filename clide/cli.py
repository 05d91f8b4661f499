"""Entry point of the host command. Imports only the subcommand that it runs."""

import io
import os
import sys
from typing import NoReturn

from clide.host.cli import passthrough, projects
from clide.util import console

_REPORT_FLAGS = {"--all", "--json"}


def main() -> NoReturn:
    _tolerate_encoding_errors()
    console.run_command_and_exit(lambda: _dispatch_command(_consume_env_file_option(sys.argv[1:])))


def _tolerate_encoding_errors() -> None:
    """A file name or a piped key need not be valid in the locale's encoding."""
    for stream, errors in ((sys.stdin, "surrogateescape"), (sys.stdout, "backslashreplace")):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors=errors)


def _dispatch_command(arguments: list[str]) -> None:
    if arguments and passthrough.is_passthrough_command(arguments[0]):
        passthrough.run_command(arguments[0], arguments[1:])
    # Importing Typer takes longer than the first three, so they skip it if nothing needs parsing.
    match arguments:
        case ["run", prompt] if not prompt.startswith("-"):
            from clide.host.cli.task_run import run_task

            run_task(prompt)
        case ["status", *flags] if _REPORT_FLAGS.issuperset(flags):
            from clide.host.cli.status_report import report_status

            report_status(list_all="--all" in flags, as_json="--json" in flags)
        case ["blocked", *flags] if _REPORT_FLAGS.issuperset(flags):
            from clide.host.cli.denial_report import report_denials

            report_denials(list_all="--all" in flags, as_json="--json" in flags)
        case _:
            from clide.host.cli.parser import run_command

            run_command(arguments)


def _consume_env_file_option(arguments: list[str]) -> list[str]:
    match arguments:
        case ["--env-file", path, *rest]:
            os.environ[projects.ENV_FILE_VARIABLE] = path
        case [first, *rest] if first.startswith("--env-file="):
            os.environ[projects.ENV_FILE_VARIABLE] = first.partition("=")[2]
        case _:
            return arguments
    return rest


if __name__ == "__main__":
    main()
