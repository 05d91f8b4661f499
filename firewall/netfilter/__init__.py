"""Library for uid 0: renders, loads and verifies the iptables rules."""
