"""The egress policy, as pure code.

The iptables rules and the HAProxy configuration come from it.
"""
