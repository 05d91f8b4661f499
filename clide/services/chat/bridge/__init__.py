"""The platform-independent layer between a chat platform and the agents."""
