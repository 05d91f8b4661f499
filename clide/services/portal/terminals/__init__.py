"""Named terminals, the WebSocket proxy to ttyd, and file uploads for the agent."""
