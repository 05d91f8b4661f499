"""The `clide` command. Runs on the host with the operator's uid.

Untrusted inputs: the project's files, which the agent can write, and all output of the box.
"""
