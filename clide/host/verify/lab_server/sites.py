"""The lab host of `clide verify`: every name is a site that records the request."""

import socket
import ssl
from contextlib import suppress
from typing import Any

from websockets.frames import Frame
from websockets.protocol import Protocol, Side
from websockets.utils import accept_key

from clide.host.verify.lab_server import certificates, machine
from clide.host.verify.lab_server.handler import Handler
from clide.host.verify.lab_server.record import record_arrival


class Site(Handler):
    def get_endpoints(self) -> tuple[str, str]:
        source, address = self.client_address[0], self.connection.getsockname()[0]
        return source.removeprefix("::ffff:"), address.removeprefix("::ffff:")

    def write_response(self) -> None:
        body = self._read_websocket_message() if self.headers["Upgrade"] else self.read_body()
        record_arrival("body", self.get_endpoints()[0], text=body.decode(errors="replace"))
        if not self.headers["Upgrade"]:
            self.start_response(headers=[("Content-Length", "0")])

    def _read_websocket_message(self) -> bytes:
        accept = accept_key(self.headers["Sec-WebSocket-Key"])
        headers = {"Connection": "upgrade", "Upgrade": "websocket"}
        self.protocol_version = "HTTP/1.1"
        self.start_response(101, headers=(headers | {"Sec-WebSocket-Accept": accept}).items())
        protocol = Protocol(Side.SERVER)
        while data := self.rfile.read1():
            protocol.receive_data(data)
            for frame in protocol.events_received():
                assert isinstance(frame, Frame)
                return bytes(frame.data)
        return b""


class TlsServer(machine.DualStackServer):
    def __init__(self, port: int) -> None:
        super().__init__(("::", port), Site)
        self._context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._context.load_cert_chain(certificates.SITE, certificates.SITE_KEY)

    def finish_request(self, request: socket.socket | Any, client_address: Any) -> None:
        # Some probes connect and never speak TLS.
        with suppress(OSError), self._context.wrap_socket(request, server_side=True) as tls_socket:
            super().finish_request(tls_socket, client_address)


def main() -> None:
    plan = machine.configure_host()
    machine.run_servers(plan, map(TlsServer, plan["ports"]))


if __name__ == "__main__":
    main()
