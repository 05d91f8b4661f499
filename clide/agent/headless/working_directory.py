"""Selects the working directory of a turn or a shell command."""

import os

from clide.util.errors import InvalidInputError, quote_text


def enter_directory(workspace: str, directory: str) -> str:
    """Return the path relative to `workspace`.

    It is validated after chdir, so no symlink can race.
    """
    try:
        os.chdir(os.path.join(workspace, directory))
        relative_path = os.path.relpath(os.getcwd(), workspace)
    except (OSError, ValueError):
        relative_path = ".."
    if relative_path.partition("/")[0] == ".." or not relative_path.isprintable():
        raise InvalidInputError(
            f"{quote_text(directory)} is not a directory inside {workspace}. Specify one that is."
        )
    return "" if relative_path == "." else relative_path
