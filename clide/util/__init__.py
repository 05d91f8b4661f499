"""Errors, atomic writes, locks and formatting."""
