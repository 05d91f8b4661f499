"""The only writer of the audit log. Runs as its own uid.

Untrusted: host names and paths in events, and packets from NFLOG.
"""
