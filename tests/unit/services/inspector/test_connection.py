"""The inspector between two sockets that take the gateway's two roles."""

import asyncio
import gzip
import json
import os
import socket
import threading
import tracemalloc
from contextlib import ExitStack
from dataclasses import replace
from http.client import HTTPResponse, parse_headers
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import pytest
import uvloop
from websockets.frames import Frame, Opcode
from websockets.protocol import Protocol, Side

from clide.lib.audit_log.audit_logger import AuditLogger
from clide.policy import reasons
from clide.services.inspector import connection, http1, websocket
from clide.services.inspector.bodies import MAX_BODY_BYTES
from clide.services.inspector.budget import MemoryBudget
from clide.services.inspector.evaluation import PolicyFile
from clide.services.inspector.messages import DenialError, Handler

# Version 2 of the PROXY protocol, from 198.18.0.2:40000 to 198.18.0.9:443.
PROXY_HEADER = b"\r\n\r\n\0\r\nQUIT\n\x21\x11\0\x0c" + bytes([198, 18, 0, 2, 198, 18, 0, 9])
PROXY_HEADER += (40000).to_bytes(2) + (443).to_bytes(2)
BUDGET_BYTES = 100_000
OK = b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nok"
UPGRADE = (
    "Connection: upgrade",
    "Upgrade: websocket",
    "Sec-WebSocket-Extensions: permessage-deflate",
)


async def inspect_request(request, context):
    if b"forbidden" in request.body:
        raise DenialError("test reason", "remove it", field="a.b", required_entry="other.test")
    if b"crash" in request.body:
        raise KeyError(request.body)
    if request.path == "/subrequest":
        return await context.send_subrequest(replace(request, path="/other"))
    return None


async def rewrite_body(request):
    return request.body.replace(b"password", b"placeholder")


class Harness:
    def __init__(self, directory, stack):
        self._directory, self._stack = directory, stack
        self._gateway = stack.enter_context(socket.socket(socket.AF_UNIX))
        self._gateway.bind(str(directory / "gateway"))
        self._gateway.listen()
        self._audit_fd, write_fd = os.pipe2(os.O_NONBLOCK)
        for fd in (self._audit_fd, write_fd):
            stack.callback(os.close, fd)
        self.shared = connection.SharedState(
            directory / "gateway",
            PolicyFile(directory / "policy.json"),
            AuditLogger(write_fd),
            MemoryBudget(BUDGET_BYTES),
        )

    def connect_client(self):
        client = self._stack.enter_context(socket.socket(socket.AF_UNIX))
        client.settimeout(10)
        client.connect(str(self._directory / "inspector"))
        client.sendall(PROXY_HEADER)
        return client

    def accept_upstream(self):
        """Return the next upstream connection, as a socket and as a file."""
        self._gateway.settimeout(10)
        upstream = self._stack.enter_context(self._gateway.accept()[0])
        upstream.settimeout(10)
        file = self._stack.enter_context(upstream.makefile("rb"))
        assert file.read(len(PROXY_HEADER)) == PROXY_HEADER
        return upstream, file

    def assert_nothing_forwarded(self):
        self._gateway.setblocking(False)
        with pytest.raises(BlockingIOError):
            self._gateway.accept()

    def read_events(self):
        return [json.loads(line) for line in os.read(self._audit_fd, 65536).splitlines()]


@pytest.fixture
def harness(monkeypatch):
    handler = Handler(inspect_request, rewrite_body=rewrite_body)
    handlers = {"test": handler, "prefix": Handler(inspect_request, reads_only_prefix=True)}
    monkeypatch.setattr(connection, "load_handler", handlers.__getitem__)
    monkeypatch.setattr(http1, "PREFIX_BYTES", 10)
    with ExitStack() as stack:
        directory = Path(stack.enter_context(TemporaryDirectory()))
        harness, started, stopped = Harness(directory, stack), threading.Event(), threading.Event()

        async def run_server():
            server = await asyncio.start_unix_server(
                lambda *streams: connection.Connection(harness.shared, *streams).serve_requests(),
                str(directory / "inspector"),
            )
            started.set()
            await asyncio.to_thread(stopped.wait)
            server.close()

        thread = threading.Thread(target=lambda: uvloop.run(run_server()))
        thread.start()
        started.wait()
        yield harness
        stopped.set()
        thread.join()


def create_head(*headers, start="POST /v1/a?b=1", handler="test"):
    lines = [f"{start} HTTP/1.1", "host: API.test.:443", f"clide-inspector: {handler}", *headers]
    return "\r\n".join([*lines, "", ""]).encode()


def create_request(body, *headers, **options):
    return create_head(f"content-length: {len(body)}", *headers, **options) + body


def read_request(file):
    start_line, headers = file.readline().decode().strip(), parse_headers(file)
    return start_line, headers, file.read(int(headers.get("content-length", 0)))


def read_response(client):
    response = HTTPResponse(client)
    response.begin()
    return response.status, response.read().decode()


def read_frames(read, side, frame_count):
    protocol, frames = Protocol(side), []
    while len(frames) < frame_count:
        data = read(65536)
        assert data
        protocol.receive_data(data)
        frames += protocol.events_received()
    return [(frame.opcode, bytes(frame.data)) for frame in frames]


def open_websocket(harness):
    client = harness.connect_client()
    client.sendall(create_head(*UPGRADE, start="GET /v1/a"))
    upstream, file = harness.accept_upstream()
    assert "sec-websocket-extensions" not in read_request(file)[1]
    upstream.sendall(b"HTTP/1.1 101 Switching Protocols\r\n\r\n")
    assert client.recv(65536).startswith(b"HTTP/1.1 101")
    return client, file


def test_requests_share_an_upstream_connection_and_keep_their_bytes(harness):
    client, compressed = harness.connect_client(), gzip.compress(b"{}")
    client.sendall(create_request(compressed, "content-encoding: gzip", "connection: host"))
    upstream, file = harness.accept_upstream()
    start_line, headers, body = read_request(file)
    assert (start_line, body) == ("POST /v1/a?b=1 HTTP/1.1", compressed)
    assert headers.keys() == ["host", "content-encoding", "content-length"]
    upstream.sendall(OK)
    assert read_response(client) == (200, "ok")

    client.sendall(create_head("transfer-encoding: chunked", "expect: 100-continue"))
    assert client.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
    client.sendall(b"1\r\n[\r\n1\r\n]\r\n0\r\ntrailer: dropped\r\n\r\n")
    _, headers, body = read_request(file)
    assert (headers.keys(), body) == (["host", "content-length"], b"[]")


def test_response_is_streamed_and_its_end_closes_the_connection(harness):
    client = harness.connect_client()
    client.sendall(create_request(b"{}"))
    upstream, _ = harness.accept_upstream()
    for chunk in (b"HTTP/1.1 200 OK\r\n\r\n", b"data: 1\n\n"):
        upstream.sendall(chunk)
        assert client.recv(100) == chunk
    upstream.shutdown(socket.SHUT_RDWR)
    assert client.recv(100) == b""


def test_client_disconnect_closes_the_upstream_connection(harness):
    client = harness.connect_client()
    client.sendall(create_request(b"{}"))
    _, file = harness.accept_upstream()
    read_request(file)
    client.close()
    assert file.read() == b""


def test_upstream_that_closes_during_an_upload_is_replaced(harness):
    client = harness.connect_client()
    client.sendall(create_request(b"{}"))
    upstream, file = harness.accept_upstream()
    read_request(file)
    upstream.sendall(OK)
    read_response(client)
    client.sendall(create_head("content-length: 2", "expect: 100-continue"))
    client.recv(100)
    upstream.shutdown(socket.SHUT_WR)
    assert file.read() == b""
    client.sendall(b"[]")
    assert read_request(harness.accept_upstream()[1])[2] == b"[]"


def test_rewritten_body_is_forwarded_uncompressed(harness):
    harness.connect_client().sendall(
        create_request(gzip.compress(b"a password"), "content-encoding: gzip")
    )
    _, headers, body = read_request(harness.accept_upstream()[1])
    assert (headers["content-encoding"], body) == (None, b"a placeholder")


def test_denial_is_audited_without_the_body_and_keeps_the_connection(harness):
    client = harness.connect_client()
    client.sendall(create_request(gzip.compress(b"forbidden"), "content-encoding: gzip"))
    status, text = read_response(client)
    expected_text = "clide refused POST api.test/v1/a: test reason; remove it."
    assert (status, json.loads(text)) == (403, {"message": expected_text})
    harness.assert_nothing_forwarded()
    (event,) = harness.read_events()
    assert event == {
        "time": event["time"],
        "event": "web",
        "verdict": "refused",
        "name": "api.test",
        "address": "198.18.0.9",
        "port": 443,
        "method": "POST",
        "path": "/v1/a",
        "reason": "test reason",
        "field": "a.b",
        "required_entry": "other.test",
    }
    client.sendall(create_request(b"{}"))
    assert read_request(harness.accept_upstream()[1])[2] == b"{}"


def test_handler_exception_is_a_denial_that_logs_no_body(harness, caplog):
    client = harness.connect_client()
    client.sendall(create_request(b"crash canary"))
    status, text = read_response(client)
    assert status == 503
    assert reasons.INSPECTOR_FAILED in text
    harness.assert_nothing_forwarded()
    output = caplog.text
    assert "KeyError" in output
    assert "canary" not in output


def test_oversized_body_is_rejected_before_it_is_sent(harness):
    client = harness.connect_client()
    client.sendall(create_head(f"content-length: {MAX_BODY_BYTES + 1}"))
    status, text = read_response(client)
    assert status == 413
    assert "64 MiB" in text


def test_oversized_chunked_body_is_rejected(harness, monkeypatch):
    monkeypatch.setattr(http1, "MAX_BODY_BYTES", 3)
    client = harness.connect_client()
    client.sendall(create_head("transfer-encoding: chunked") + b"2\r\nab\r\n" * 2 + b"0\r\n\r\n")
    assert read_response(client)[0] == 413
    harness.assert_nothing_forwarded()


def test_body_after_an_allowed_prefix_is_streamed_with_no_size_limit(harness):
    client, chunk = harness.connect_client(), bytes(BUDGET_BYTES // 2)
    length = MAX_BODY_BYTES + 1
    client.sendall(create_head(f"content-length: {length}", handler="prefix") + b"0123456789")
    _, file = harness.accept_upstream()
    file.readline()
    assert parse_headers(file)["content-length"] == str(length)
    assert file.read(10) == b"0123456789"
    for _ in range(3):
        client.sendall(chunk)
        assert file.read(len(chunk)) == chunk


def test_streamed_chunked_body_ends_and_the_next_request_is_inspected(harness):
    client = harness.connect_client()
    head = create_head("transfer-encoding: chunked", handler="prefix")
    client.sendall(head + b"a\r\n0123456789\r\n")
    upstream, file = harness.accept_upstream()
    assert read_request(file)[1]["transfer-encoding"] == "chunked"
    client.sendall(b"1\r\nb\r\n0\r\n\r\n")
    expected_body = b"a\r\n0123456789\r\n1\r\nb\r\n0\r\n\r\n"
    assert file.read(len(expected_body)) == expected_body
    upstream.sendall(OK)
    assert read_response(client) == (200, "ok")
    client.sendall(create_request(b"forbidden"))
    assert read_response(client)[0] == 403


def test_body_after_a_denied_prefix_is_discarded(harness):
    client, chunk = harness.connect_client(), bytes(BUDGET_BYTES * 10)
    head = create_head("transfer-encoding: chunked", "expect: 100-continue", handler="prefix")
    client.sendall(head + b"9\r\nforbidden\r\n")
    client.recv(100)
    # The first of these chunks completes the prefix.
    client.sendall(b"1\r\n!\r\n%x\r\n%s\r\n0\r\n\r\n" % (len(chunk), chunk))
    assert read_response(client)[0] == 403
    harness.assert_nothing_forwarded()


def test_memory_budget_is_shared_and_released(harness):
    request = create_request(bytes(BUDGET_BYTES * 3 // 5))
    with harness.shared.budget.open_reservation() as reserve:
        reserve(BUDGET_BYTES // 2)
        client = harness.connect_client()
        client.sendall(request)
        assert read_response(client)[0] == 503
    harness.assert_nothing_forwarded()
    for _ in range(2):
        client = harness.connect_client()
        client.sendall(request)
        upstream, file = harness.accept_upstream()
        read_request(file)
        upstream.sendall(OK)
        assert read_response(client) == (200, "ok")


@pytest.mark.parametrize(
    "request_bytes",
    [
        create_head("connection: upgrade", "upgrade: h2c", start="GET /"),
        create_request(b"{}", *UPGRADE),
        create_request(b"{}", *UPGRADE, start="GET /"),
    ],
)
def test_other_upgrades_are_rejected(harness, request_bytes):
    client = harness.connect_client()
    client.sendall(request_bytes)
    assert read_response(client)[0] == 400
    harness.assert_nothing_forwarded()


def test_declined_upgrade_leaves_the_next_request_inspected(harness):
    client = harness.connect_client()
    client.sendall(create_head(*UPGRADE, start="GET /v1/a"))
    harness.accept_upstream()[0].sendall(b"HTTP/1.1 426 No\r\ncontent-length: 0\r\n\r\n")
    assert read_response(client)[0] == 426
    client.sendall(create_request(b"forbidden"))
    assert read_response(client)[0] == 403


def test_websocket_messages_are_reassembled_and_rewritten(harness):
    client, file = open_websocket(harness)
    frames = [
        Frame(Opcode.TEXT, b"a pass", fin=False),
        Frame(Opcode.PING, b"ping"),
        Frame(Opcode.CONT, b"word"),
    ]
    client.sendall(b"".join(frame.serialize(mask=True) for frame in frames))
    expected = [(Opcode.PING, b"ping"), (Opcode.TEXT, b"a placeholder")]
    assert read_frames(file.read1, Side.SERVER, 2) == expected


@pytest.mark.parametrize(
    ("frames", "reason"),
    [
        (
            Frame(Opcode.BINARY, b"forb", fin=False).serialize(mask=True)
            + Frame(Opcode.CONT, b"idden").serialize(mask=True),
            "test reason",
        ),
        (b"\xc1\x81\0\0\0\0x", reasons.BODY_MALFORMED),  # Compressed.
        (b"\x81\xff" + (MAX_BODY_BYTES + 1).to_bytes(8) + bytes(4), reasons.BODY_TOO_LARGE),
    ],
    ids=["fragmented", "compressed", "oversized"],
)
def test_denied_websocket_message_closes_both_sides(harness, frames, reason):
    client, file = open_websocket(harness)
    client.sendall(frames)
    (_, error), (opcode, _) = read_frames(client.recv, Side.CLIENT, 2)
    assert reason in json.loads(error)["message"]
    assert opcode is Opcode.CLOSE
    assert file.read() == b""
    assert harness.read_events()[0]["method"] == "WEBSOCKET"


def test_idle_websocket_keeps_no_copy_of_its_last_message():
    """The memory budget does not count an idle connection."""
    message_bytes, traced_bytes = 2**22, []
    chunks = iter([Frame(Opcode.TEXT, bytes(message_bytes)).serialize(mask=True)])

    async def read_chunk(_):
        traced_bytes.append(tracemalloc.get_traced_memory()[0])
        return next(chunks, b"")

    async def return_argument(argument=None):
        return argument

    client = SimpleNamespace(read=read_chunk)
    upstream = SimpleNamespace(write=len, drain=return_argument)
    tracemalloc.start()
    try:
        asyncio.run(websocket.forward_messages(client, upstream, return_argument, MemoryBudget()))
    finally:
        tracemalloc.stop()
    assert traced_bytes[1] - traced_bytes[0] < message_bytes // 2


def test_subrequest_response_is_decoded(harness):
    client, compressed = harness.connect_client(), gzip.compress(b"decoded")
    client.sendall(create_head(start="GET /subrequest"))
    upstream, file = harness.accept_upstream()
    assert read_request(file)[0] == "GET /other HTTP/1.1"
    upstream.sendall(b"HTTP/1.1 201 Created\r\ncontent-encoding: gzip\r\n\r\n" + compressed)
    upstream.shutdown(socket.SHUT_RDWR)
    assert read_response(client) == (201, "decoded")
