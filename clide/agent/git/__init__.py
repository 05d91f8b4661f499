"""The part of the box's `git` command that keeps the shared repository valid for the host.

It runs as the agent, and prevents accidents only. clide.sidecar.gitwatch is the security boundary.
"""
