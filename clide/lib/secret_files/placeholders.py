"""What the request inspector and the guard share. The guard imports it at every tool call."""

import re

PLACEHOLDER_PATTERN = r"\[clide-redacted:[\w.-]+\]"
# Lists the files whose values a model has seen only as placeholders. The agent can read it.
REDACTED_PATHS_FILE = "/var/lib/clide-link/inspector/redacted-paths.json"


def create_placeholder(name: str) -> str:
    """No character of the result needs an escape in JSON."""
    return f"[clide-redacted:{re.sub(r'[^A-Za-z0-9_.-]', '_', name[:64])}]"
