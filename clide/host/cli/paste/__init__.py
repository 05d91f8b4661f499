"""Sends an image from the host to an agent's terminal, when the user pastes or drops it.

The terminal's input is untrusted: it also carries the replies to queries that the box prints.
"""
