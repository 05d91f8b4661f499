"""Keeps a model that has seen only placeholders from destroying the secrets behind them."""

import json
import os
import re
from typing import Any

from clide.lib.guard.context import WORKSPACE, CallContext, GuardDenialError
from clide.lib.secret_files.placeholders import PLACEHOLDER_PATTERN, REDACTED_PATHS_FILE

_ALTERNATIVES = (
    " To change such a file, edit only the lines that hold no placeholder, append with >>, or run"
    " sed -i with a pattern that matches the variable's name. To use or copy a value, have a"
    " command read it from the file."
)


def read_redacted_paths() -> list[str]:
    try:
        with open(REDACTED_PATHS_FILE, "rb") as file:
            return [os.path.join(WORKSPACE, path) for path in json.load(file)]
    except FileNotFoundError:
        return []


def check_placeholders(arguments: Any) -> None:
    if match := re.search(PLACEHOLDER_PATTERN, json.dumps(arguments)):
        raise GuardDenialError(
            "secret placeholder",
            f"{match[0]} is a placeholder that only you see. The file holds the real value, which"
            f" writing the placeholder would destroy.{_ALTERNATIVES}",
        )


def check_overwrite(path: str, context: CallContext) -> None:
    """The new content cannot hold the file's secrets, since the model has never seen them."""
    if not context.redacted_paths:
        return
    real_path = context.resolve_path(os.path.join(context.working_directory, path))
    if real_path in context.redacted_paths and os.path.exists(real_path):
        raise GuardDenialError(
            "secret file overwritten",
            "This would replace all of a file that holds secrets which you have seen only as"
            f" placeholders, and so lose them.{_ALTERNATIVES} If the user has asked for a new"
            " file, first rename the old one in a separate call.",
            real_path,
        )
