"""Watches .env while the firewall is off. Runs as uid 0. Its input is the operator's."""
