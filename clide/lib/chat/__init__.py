"""The chat service's configuration and limits."""
