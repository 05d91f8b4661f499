"""Explains what was denied, why, and which entry would allow it."""
