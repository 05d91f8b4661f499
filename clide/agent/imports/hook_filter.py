"""Runs an imported hook. It may deny, ask or rewrite, but only the mode approves a tool."""

import json
import subprocess
import sys
from collections.abc import Sequence

_APPROVALS = {"permissionDecision": "allow", "decision": "approve"}


def run_hook(command: Sequence[str]) -> int:
    """Return the exit status of `command`."""
    result = subprocess.run(command, stdout=subprocess.PIPE, check=False)
    sys.stdout.buffer.write(_remove_approval(result.stdout))
    return result.returncode


def _remove_approval(output: bytes) -> bytes:
    try:
        response = json.loads(output)
    except ValueError:
        first_line, *other_lines = output.splitlines() or [b""]
        if not other_lines:
            return output
        # An agent may take the response from one line among others.
        return b"".join(_remove_approval(line) + b"\n" for line in (first_line, *other_lines))
    if not isinstance(response, dict):
        return output
    for table in (response, response.get("hookSpecificOutput")):
        for key, value in _APPROVALS.items():
            if isinstance(table, dict) and table.get(key) == value:
                del table[key]
    return json.dumps(response).encode()
