"""`clide-control`, which the host command runs as uid 0. Its input is the operator's."""
