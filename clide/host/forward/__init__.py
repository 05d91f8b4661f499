"""`clide forward`: exposes a loopback port of the box on the host, with no firewall rule.

Runs on the host with the operator's uid. Untrusted inputs: client requests, which a page of the
agent's can trigger, and all bytes from the box.
"""
