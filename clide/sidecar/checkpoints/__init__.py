"""The checkpoint service: saves the workspace, and compares it with or restores a checkpoint.

It runs in the sidecar as the agent's uid. Untrusted: every file and path in the workspace, and the
requests on the before-run socket.
"""
