"""Stores a prompt's attachments where the agent can read but not write them."""
