"""Services in the `web` container. Each has its own uid and imports no other service."""
