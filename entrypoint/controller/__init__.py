"""The firewall controller. Runs as uid 0, with NET_ADMIN.

Untrusted: lease requests from the resolver, and grant requests from the portal.
"""
