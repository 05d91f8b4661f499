"""Services that run only while they are needed.

The supervisor starts one when a client waits at one of its listeners. It exits with 0 once
idle, and clients that come meanwhile queue at the listener.
"""

from clide.runtime import paths

# Set for each of them, to the name of any other that is activated with it.
ACTIVATION_VARIABLE = "CLIDE_ON_DEMAND"


def is_inactive(service: str) -> bool:
    """Check this before a read-only request, since a connection starts the service."""
    return paths.get_inactive_marker(service).exists()
