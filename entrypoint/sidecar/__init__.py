"""The `checkpoints` container's entrypoint. Starts as uid 0, then drops to the agent's uid."""
