"""Policy enforcement: the packet filter (iptables) and the gateway (HAProxy), and their helpers."""
