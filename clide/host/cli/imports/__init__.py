"""Exports the user's agent settings and dotfiles to a directory that the box mounts read-only.

Untrusted: every path in a directory that a box can write, and the content of plugins.
"""
