"""Processes that run in the box as the agent's uid: launcher, headless runner, CLI and guard hook.

Tool calls, project files and the home directory are untrusted input. The agent can replace or
bypass any of this code, so nothing here is a security boundary.
"""
