"""The probes of `clide verify`, and those that only tests need."""

from clide.host.verify.probes import (
    build_search_command,
    require_output,
    resolve_name,
    run_curl,
    send_packet,
    send_request,
)
from clide.host.verify.probes import send_dns_query as _question

__all__ = ["require_output", "resolve_name", "run_curl", "send_packet", "send_request"]

SEARCH_FOR_CANARY = build_search_command("canary")

_EXCHANGE_SCRIPT = """
import socket, time
address, port, chunks = {arguments!r}
connection = socket.create_connection((address, port), 5)
connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
try:
    for chunk in chunks:
        connection.sendall(chunk)
        time.sleep(0.1)
    print(connection.recv(65535).hex())
except ConnectionError:
    pass
"""


def send_dns_message(box, query, server, port=53, stream=False):
    return _question(box, query.to_wire(), server, port, stream)


def exchange_bytes(box, address, port, *chunks):
    """Send `chunks` over TCP, and return the first chunk of the response."""
    return bytes.fromhex(
        require_output(box.run_python(_EXCHANGE_SCRIPT.format(arguments=(address, port, chunks))))
    )


def build_client_hello(name):
    """Return a TLS 1.2 ClientHello that ends with the SNI `name`, which may be any bytes."""

    def prefix_length(width, body):
        return len(body).to_bytes(width) + body

    extensions = bytes.fromhex("000a000400020017000b00020100000d000400020403")
    extensions += b"\0\0" + prefix_length(2, prefix_length(2, b"\0" + prefix_length(2, name)))
    hello = (
        b"\3\3"
        + bytes(32)
        + b"\0"
        + prefix_length(2, b"\xc0\x2b")
        + b"\1\0"
        + prefix_length(2, extensions)
    )
    return b"\x16\3\1" + prefix_length(2, b"\1" + prefix_length(3, hello))
