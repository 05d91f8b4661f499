"""Parsers for git's files. None runs git."""
