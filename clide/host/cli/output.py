"""Formats command results for stdout, as text or as JSON."""

import json
import shlex
import sys

from clide.host.cli import projects
from clide.util.tables import print_table


def format_clide_command(*arguments: str) -> str:
    """Return a command line that, pasted in the same shell, selects the same box as this one."""
    has_env_file_option = any(argument.startswith("--env-file") for argument in sys.argv[1:2])
    options = (
        ["--env-file", str(projects.get_selected_project().env_file)] if has_env_file_option else []
    )
    return shlex.join(["clide", *options, *arguments])


__all__ = ["print_json", "print_result", "print_table"]


def print_json(result: object) -> None:
    print(json.dumps(result), flush=True)


def print_result(result: object, line: str, *, as_json: bool) -> None:
    print(json.dumps(result) if as_json else line, flush=True)
