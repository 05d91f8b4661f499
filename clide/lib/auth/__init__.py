"""Stored users and tokens, and rate limiting of failed authentication."""
