"""Starts an agent CLI as the agent's uid. The home directory and project files are untrusted."""
