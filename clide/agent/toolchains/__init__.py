"""Installs and selects toolchains, as the agent. The version files are untrusted.

A shim (`shims`) sources a cached launch script. On a cache miss it runs `__main__`, which has
`resolver` read the version files, select a version, and install it (`conda`) into the `store`.
"""
