"""The `clide` command inside the box. It runs unprivileged, as the agent's uid."""
