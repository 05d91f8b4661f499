"""Assigns the lab's addresses, then serves and records until it is stopped."""

import json
import socket
import socketserver
import subprocess
import threading
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from clide.host.verify.lab_server import certificates, nameserver, sniffer


class DualStackServer(socketserver.ThreadingTCPServer):
    address_family = socket.AF_INET6
    daemon_threads = True


def configure_host() -> Any:
    """Return the plan."""
    plan = json.loads(Path("/lab/plan.json").read_text())
    commands = "".join(
        f"address add {address} dev eth0{' nodad' * (':' in address)}\n"
        for address in plan["addresses"]
    )
    subprocess.run(["ip", "-batch", "-"], input=commands, text=True, check=True)
    certificates.write_certificates(plan["subjects"])
    return plan


def run_servers(plan: Any, servers: Iterable[socketserver.BaseServer]) -> None:
    for server in (*nameserver.create_servers(plan["nameserver"]), *servers):
        threading.Thread(target=server.serve_forever, daemon=True).start()
    sniffer.capture_packets(on_ready=Path("/lab/ready").touch)
