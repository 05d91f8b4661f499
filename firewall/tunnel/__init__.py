"""Tunnels the gateway's connections through the upstream proxy, as uid 409.

Only this process has the proxy's password. Untrusted input: the proxy's responses.
"""
