"""The MCP server and tool names under which the agents see the joined relay."""

import re

# Not `relay`, which a user's own server may be named.
SERVER_NAME = "clide-relay"
# They need no permission. `bridge_clear` follows the permission mode, since it deletes.
PREAPPROVED_TOOLS = (
    "bridge_send", "bridge_receive", "bridge_wait", "bridge_ack", "bridge_channels",
    "bridge_status", "bridge_ping",
)  # fmt: skip
# Well above the maximum duration of `bridge_wait`.
TIMEOUT_SECONDS = 120


def is_relay_tool(name: str) -> bool:
    """Each agent joins the server name and the tool name differently."""
    return bool(re.fullmatch(r"(mcp__?)?clide[-_]relay[-_]+bridge_[a-z]+", name))
