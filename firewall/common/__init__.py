"""Addresses, lease messages and templating that the firewall's components share."""
