"""The base of every fake server: it records each request, then calls `write_response`."""

import json
from collections.abc import Iterable, Iterator
from http.server import BaseHTTPRequestHandler

from clide.host.verify.lab_server.record import record_arrival


class Handler(BaseHTTPRequestHandler):
    def write_response(self) -> None:
        raise NotImplementedError

    def get_endpoints(self) -> tuple[str, str]:
        """Return the client's address and the destination address, as the front proxy saw them."""
        return self.headers["Lab-Source"], self.headers["Lab-Address"]

    def handle_request(self) -> None:
        source, address = self.get_endpoints()
        self.host = self.headers["Host"]
        record_arrival(
            "request",
            source,
            host=self.host,
            address=address,
            method=self.command,
            path=self.path,
            headers={name.lower(): value for name, value in self.headers.items()},
        )
        self.write_response()

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = handle_request  # noqa: N815

    def read_body_chunks(self) -> Iterator[bytes]:
        if self.headers["Transfer-Encoding"] == "chunked":
            while size := int(self.rfile.readline(), 16):
                yield self.rfile.read(size)
                self.rfile.readline()
            self.rfile.readline()
            return
        remaining_bytes = int(self.headers["Content-Length"] or 0)
        while remaining_bytes and (chunk := self.rfile.read(min(remaining_bytes, 1 << 20))):
            remaining_bytes -= len(chunk)
            yield chunk

    def read_body(self) -> bytes:
        return b"".join(self.read_body_chunks())

    def start_response(
        self,
        status: int = 200,
        content_type: str = "text/plain",
        headers: Iterable[tuple[str, str]] = (),
    ) -> None:
        """Send the head. The body then extends until the connection closes."""
        self.send_response(status)
        for name, value in [("Content-Type", content_type), *headers]:
            self.send_header(name, value)
        self.end_headers()

    def send_json(self, value: object, status: int = 200) -> None:
        self.start_response(status, "application/json")
        self.wfile.write(json.dumps(value).encode())

    def log_message(self, *_: object) -> None:
        pass
