"""Checkpoint types and reports that the sidecar and its clients share."""
