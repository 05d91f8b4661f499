"""The container's entrypoint. Runs as uid 0 and reads nothing that the agent wrote."""
