"""Runs one prompt through an agent's headless mode, in a runner process with the agent's uid."""
