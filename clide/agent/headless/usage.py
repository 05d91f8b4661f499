"""Converts a session's cumulative usage into the last turn's usage."""

import json
import os
from collections.abc import Mapping
from contextlib import suppress

from clide.agent.launcher import home_files

VERSION = 1


def compute_turn_usage(session_id: str, totals: Mapping[str, float]) -> dict[str, float]:
    path = os.path.expanduser(f"~/.local/state/clide/spent/{session_id}.json")
    turn_usage = dict(totals)
    with suppress(OSError, ValueError, LookupError, TypeError):
        previous_totals = json.loads(home_files.read_file(path))["totals"]
        # A total that has decreased was reset.
        turn_usage |= {
            name: total - previous_totals[name]
            for name, total in totals.items()
            if total >= previous_totals[name]
        }
    with suppress(OSError):
        home_files.replace_file(path, json.dumps({"version": VERSION, "totals": totals}).encode())
    return {name: round(value, 6) for name, value in turn_usage.items()}
