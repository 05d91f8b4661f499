"""Programs that the host command runs as uid 0 in a temporary container."""
