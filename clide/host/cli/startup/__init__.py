"""Prepares, builds and starts a box."""
