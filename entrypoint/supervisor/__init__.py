"""Starts and restarts the services. Runs as uid 0 and reads nothing that the agent wrote."""
