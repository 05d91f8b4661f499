"""The HTTP handler of the lab's sites. nginx, in front of it, terminates TLS and HTTP/2."""

import base64
import hashlib
import time
from http.server import ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

import forge
import private_registries
import registries

from clide.host.verify.lab_server.handler import Handler

_WEBSOCKET_ACCEPT_GUID = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"


class SiteHandler(Handler):
    def write_response(self):
        """Serve the same test endpoints on every host, with or without the /echo prefix."""
        parts = urlsplit(self.path).path.removeprefix("/echo").split("/")[1:] or [""]
        if self.headers["Upgrade"] == "websocket":
            self._echo_one_frame()
        elif serve_endpoint := getattr(self, f"_serve_{parts[0]}", None):
            serve_endpoint(*parts[1:])
        elif not (
            private_registries.handle_request(self)
            or forge.handle_request(self)
            or registries.handle_request(self)
        ):
            self.read_body()
            self.start_response()
            self._write_host_and_address()

    def _write_host_and_address(self):
        self.wfile.write(f"{self.host} at {self.headers['Lab-Address']}\n".encode())

    def _serve_held(self, release_file, *_):
        """Send one line, and the rest once the test has created `release_file`."""
        self.start_response(content_type="text/event-stream")
        self.wfile.write(b"started\n")
        deadline = time.monotonic() + 60
        while not Path("/lab", release_file).exists() and time.monotonic() < deadline:
            time.sleep(0.02)
        self._write_host_and_address()

    def _serve_silent(self, seconds):
        time.sleep(int(seconds))
        self.start_response()
        self._write_host_and_address()

    def _serve_digest(self):
        digest = hashlib.sha256()
        for chunk in self.read_body_chunks():
            digest.update(chunk)
        self.start_response()
        self.wfile.write(digest.hexdigest().encode())

    def _serve_reflect(self, header, *_):
        self.start_response(
            headers=[("X-Seen", self.headers[header]), ("Set-Cookie", "session=minted")]
        )

    def _serve_headers(self, count, length):
        self.start_response(
            headers=[(f"X-{number}", "v" * int(length)) for number in range(int(count))]
        )
        self._write_host_and_address()

    def _serve_status(self, code):
        self.start_response(int(code))

    def _echo_one_frame(self):
        accept_digest = hashlib.sha1(
            (self.headers["Sec-WebSocket-Key"] + _WEBSOCKET_ACCEPT_GUID).encode()
        )
        self.wfile.write(
            b"HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
            b"Sec-WebSocket-Accept: " + base64.b64encode(accept_digest.digest()) + b"\r\n\r\n"
        )
        if head := self.rfile.read(6):
            masked = self.rfile.read(head[1] & 127)
            text = bytes(byte ^ head[2 + index % 4] for index, byte in enumerate(masked))
            self.wfile.write(bytes([0x81, len(text)]) + text)


def create_server():
    return ThreadingHTTPServer(("127.0.0.1", 8000), SiteHandler)
