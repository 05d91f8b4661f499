"""Holds the agent's access requests, as uid 406. The agent's socket is untrusted."""
