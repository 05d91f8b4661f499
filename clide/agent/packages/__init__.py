"""`clide install`, and the box's `sudo` and `apt`, as the agent's uid. See docs/packages.md.

Package names are untrusted input. Nothing here has or gains a privilege, and root reads nothing
that is installed.
"""
