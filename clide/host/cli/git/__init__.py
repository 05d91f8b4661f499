"""Reads the host's git configuration for `clide up`. The project's repository is untrusted."""
