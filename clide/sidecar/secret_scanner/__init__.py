"""Finds the secret values in the project's untracked files, for the request inspector to redact.

The scanner runs in the `checkpoints` container with the agent's uid. Every file is untrusted input.
"""
