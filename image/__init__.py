"""Helpers that run while the images are built, and the locks that they install."""
