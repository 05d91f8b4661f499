"""The real portal as a subprocess, and a fake ttyd."""

import json
import os
import queue
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import httpx
from websockets.exceptions import ConnectionClosed
from websockets.http11 import Request, Response
from websockets.sync.client import ClientConnection, unix_connect
from websockets.sync.server import ServerConnection, unix_serve
from websockets.typing import Subprotocol

from clide.ipc import terminal as protocol
from clide.lib.portal_config import PortalConfig
from clide.runtime import inherited
from clide.util.config_json import encode_config
from tests.paths import PROJECT

USER = "opérateur"
PASSWORD = "pa:ss wörd $€ 🔑"
LOGIN = (USER, PASSWORD)
ORIGIN = "http://localhost:7681"
TIMEOUT_SECONDS = 20
TTY_SUBPROTOCOLS = [Subprotocol("tty")]


class AuditPipe:
    def __init__(self) -> None:
        self._read_fd, self.write_fd = os.pipe2(os.O_NONBLOCK)

    def read_events(self) -> list[dict[str, Any]]:
        """Return the events since the last call, without their timestamps."""
        try:
            events = [json.loads(line) for line in os.read(self._read_fd, 1 << 20).splitlines()]
        except BlockingIOError:
            return []
        return [{key: event[key] for key in event if key != "time"} for event in events]

    def close(self) -> None:
        os.close(self._read_fd)
        os.close(self.write_fd)


def create_listener(path: Path | str) -> socket.socket:
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(str(path))
    listener.listen()
    listener.settimeout(TIMEOUT_SECONDS)
    return listener


class Portal:
    def __init__(self, config: PortalConfig, page: Path, directory: Path) -> None:
        self.config = config
        self.audit = AuditPipe()
        self.path = directory / "portal.sock"
        self.log = directory / "portal.log"
        self._page = page
        self._unix = create_listener(self.path)
        self._tcp = socket.create_server(("127.0.0.1", 0))
        self.tcp_url = f"http://127.0.0.1:{self._tcp.getsockname()[1]}"
        self.start()

    def start(self) -> None:
        inherited_fds = [self._unix.fileno(), self._tcp.fileno(), self.audit.write_fd]
        arguments = [encode_config(self.config), str(self._page), *map(str, inherited_fds)]
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "tests.unit.services.portal.launch", *arguments],
                cwd=PROJECT,
                env={inherited.NAMES_VARIABLE: "portal-unix portal-tcp audit-write"},
                pass_fds=inherited_fds,
                stdout=log,
                stderr=log,
            )

    def close(self) -> None:
        self.process.kill()
        self.process.wait()
        self._unix.close()
        self._tcp.close()
        self.audit.close()

    def send_get(self, path: str, **options: Any) -> httpx.Response:
        """Send a GET request over the UNIX socket, as Caddy does."""
        transport = httpx.HTTPTransport(uds=str(self.path), verify=False)
        with httpx.Client(transport=transport, timeout=TIMEOUT_SECONDS) as client:
            return client.get(ORIGIN + path, **options)

    def log_in(self) -> str:
        response = self.send_get(f"{self.config.base_path}/", auth=LOGIN)
        return response.headers["set-cookie"].partition(";")[0]

    def open_websocket(self, headers: dict[str, str]) -> ClientConnection:
        return unix_connect(
            str(self.path),
            f"ws://localhost:7681{self.config.base_path}/ws",
            subprotocols=TTY_SUBPROTOCOLS,
            additional_headers=headers,
            open_timeout=TIMEOUT_SECONDS,
            close_timeout=0.1,
            max_size=None,
        )

    def open_terminal(self) -> ClientConnection:
        return self.open_websocket({"Origin": ORIGIN, "Cookie": self.log_in()})


def send_frame(connection: ServerConnection, message: bytes) -> None:
    """Send `message` as `clide-pty` does through ttyd."""
    connection.send(b"0" + protocol.encode_frame(message[:1], message[1:]))


def attach_client(connection: ServerConnection) -> Iterator[bytes]:
    """Start as ttyd and `clide-pty` do, and return the messages that the latter receives."""
    assert connection.recv(decode=False).startswith(b"{")
    send_frame(connection, protocol.ATTACHED)
    decoder = protocol.FrameDecoder()
    return (message for data in connection for message in decoder.decode_messages(data[1:]))


def echo_messages(connection: ServerConnection) -> None:
    for message in attach_client(connection):
        if message.startswith(protocol.DATA):
            send_frame(connection, message)


class FakeTtyd:
    """Runs `handler` on each WebSocket, and records each handshake."""

    def __init__(self, path: Path, handler: Callable[[ServerConnection], None]) -> None:
        self.handshakes: list[Request] = []
        self.finished: queue.Queue[bool] = queue.Queue()
        self._handler = handler
        self._server = unix_serve(
            self._handle_connection,
            str(path),
            subprotocols=TTY_SUBPROTOCOLS,
            process_request=self._process_request,
            max_size=None,
            close_timeout=0.1,
        )
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def close(self) -> None:
        self._server.shutdown()

    def _process_request(self, connection: ServerConnection, request: Request) -> Response | None:
        if not request.path.startswith("/ws?"):
            return connection.respond(200, "text from the agent")
        self.handshakes.append(request)
        return None

    def _handle_connection(self, connection: ServerConnection) -> None:
        with suppress(ConnectionClosed):
            self._handler(connection)
        self.finished.put(True)
