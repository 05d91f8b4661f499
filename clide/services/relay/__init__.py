"""The relay service of a box. It runs under its own uid.

Untrusted input: every request on the public sockets, and all message content. The watch socket
needs no token; its file mode is the authorization.
"""
