"""The box's DNS server, uid 401. It resolves allowed names and forwards no other query.

Untrusted input: DNS queries from the agent, and responses from upstream servers.
"""
