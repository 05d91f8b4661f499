"""Applies the host's export of the user's settings to the agent's home, as the agent's uid.

Untrusted: everything in the home. The launcher imports this module, so it imports little.
"""

import json
import os
from contextlib import suppress

from clide.runtime import import_layout

STAMP_NAME = "stamp.json"


def has_requirement(name: str) -> bool:
    """`name` is an absolute path, or a program to find on PATH."""
    return any(os.path.exists(os.path.join(directory, name)) for directory in os.get_exec_path())


def apply_if_outdated(home: str) -> None:
    try:
        with open(f"{import_layout.BOX_DIRECTORY}/{import_layout.VERSION_NAME}") as file:
            version = file.read()
    except OSError:
        return
    with (
        suppress(OSError, ValueError, KeyError, TypeError),
        open(f"{home}/{import_layout.STATE_DIRECTORY}/{STAMP_NAME}") as file,
    ):
        stamp = json.load(file)
        if (
            stamp["version"] == version
            and not any(map(has_requirement, stamp["missing_requirements"]))
            and all(map(os.path.lexists, stamp["watched_paths"]))
        ):
            return
    from clide.agent.imports.importer import apply_export

    apply_export(home, version)
