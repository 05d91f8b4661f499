"""Keeps a restore from reviving revoked access.

Runs as uid 0 in a container that has no network and mounts one volume. It opens the chat
service's files as that service's uid, and reads nothing that the agent wrote.
"""
