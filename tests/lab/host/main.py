"""The lab host of the tests: nginx in front of every fake server, sshd, and TCP sinks."""

import socketserver
import subprocess
from pathlib import Path

import chats
import models
import sites

from clide.host.verify.lab_server import machine

SINK_PORTS = (5432, 5433, 9000)


class BannerEchoHandler(socketserver.BaseRequestHandler):
    """Sends a banner first, as a database or a mail server does, and then echoes its input."""

    def handle(self):
        self.request.sendall(b"hello\n")
        while data := self.request.recv(4096):
            self.request.sendall(data)


def main():
    plan = machine.configure_host()
    sinks = [machine.DualStackServer(("::", port), BannerEchoHandler) for port in SINK_PORTS]
    subprocess.run(["nginx", "-c", "/host/nginx.conf"], check=True)
    Path("/run/sshd").mkdir(exist_ok=True)
    subprocess.run(["ssh-keygen", "-A"], check=True)
    subprocess.run(["/usr/sbin/sshd"], check=True)
    machine.run_servers(plan, [*sinks, sites.create_server(), models.create_server(), chats])


main()
