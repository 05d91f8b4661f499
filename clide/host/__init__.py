"""Runs on the operator's machine, as the operator.

Untrusted: the project's files, and all output of the box.
"""
