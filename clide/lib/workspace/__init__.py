"""Reads, writes and watches the agent's workspace without following symlinks."""
