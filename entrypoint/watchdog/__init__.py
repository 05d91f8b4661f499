"""Health checks, halt and pause. Runs as uid 0.

Untrusted: the responses to its probes, and process names in /proc.
"""
