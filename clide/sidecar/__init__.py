"""Services in the `checkpoints` container, which has no network. They run as the agent's uid.

Untrusted: every file in the workspace.
"""
