"""Paths, socket activation and idle exit of the processes in a box."""
