"""A hardened container in which AI coding agents work unattended."""
