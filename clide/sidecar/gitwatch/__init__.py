"""The git watcher: prevents hooks and settings that the agent writes from running on the host.

It runs in the sidecar as the agent's uid. Untrusted: every file and path in the workspace.
"""
