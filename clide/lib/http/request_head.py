"""Validates the head of a connection's first request before it is forwarded to the box. No I/O.

Cookies ignore ports, so under the portal's host name the agent's server would receive the portal's
cookie and could replace it. Each forwarded port therefore has its own subdomain of `localhost`,
which browsers resolve themselves. They never use one HTTP/1 connection for two host names.
"""

import re
from http import HTTPStatus
from typing import NamedTuple

HEAD_TERMINATOR = b"\r\n\r\n"
MAX_HEAD_BYTES = 64 << 10

_REQUEST_LINE = re.compile(rb"[A-Z-]+ (?P<target>/[!-~]*) HTTP/1\.[01]")
_LOOPBACK_HOST = re.compile(r"(?:localhost|127\.0\.0\.1|\[::1\]|0\.0\.0\.0)(?::[0-9]+)?")


class ForwardOrigin(NamedTuple):
    name: str
    port: int

    @classmethod
    def from_ports(cls, project: str, box_port: int, host_port: int) -> "ForwardOrigin":
        """Use a single label, so that no two forwards share a parent domain for cookies."""
        label = re.sub("[^a-z0-9]+", "-", project.lower())[-50:].strip("-") or "box"
        return cls(f"{label}-{box_port}.localhost", host_port)

    @property
    def origin(self) -> str:
        return f"http://{self.name}:{self.port}"


def check_request_head(received: bytes, forward: ForwardOrigin) -> bytes | None:
    """Return an error or redirect response, or None if the connection may be forwarded."""
    if error_response := check_head_size(received):
        return error_response
    head, terminator, _ = received.partition(HEAD_TERMINATOR)
    request_line, *lines = head.split(b"\r\n")
    request = _REQUEST_LINE.fullmatch(request_line)
    fields = (line.decode("latin-1").lower().partition(":") for line in lines)
    hosts = [value.strip() for name, _, value in fields if name == "host"]
    if not terminator or request is None or len(hosts) != 1:
        return build_response(
            HTTPStatus.BAD_REQUEST, f"Only plain HTTP is forwarded. Open {forward.origin}/"
        )
    if hosts[0] in (forward.name, f"{forward.name}:{forward.port}"):
        return None
    if _LOOPBACK_HOST.fullmatch(hosts[0]):
        location = forward.origin + request["target"].decode()
        return build_response(
            HTTPStatus.TEMPORARY_REDIRECT, f"Open {forward.origin}/", Location=location
        )
    # For example, another site's name that resolves to this machine (DNS rebinding).
    return build_response(
        HTTPStatus.MISDIRECTED_REQUEST, "The Host header does not match this server."
    )


def check_head_size(received: bytes) -> bytes | None:
    if len(received) < MAX_HEAD_BYTES or HEAD_TERMINATOR in received[:MAX_HEAD_BYTES]:
        return None
    return build_response(
        HTTPStatus.REQUEST_HEADER_FIELDS_TOO_LARGE,
        f"The URL and headers are over {MAX_HEAD_BYTES >> 10} KiB. Clear this host's cookies.",
    )


def build_response(status: HTTPStatus, text: str, **headers: str) -> bytes:
    body = f"clide: {text}\n".encode()
    headers |= {
        "Content-Type": "text/plain; charset=utf-8",
        "Content-Length": str(len(body)),
        "Cache-Control": "no-store",
        "Connection": "close",
    }
    lines = [f"HTTP/1.1 {status.value} {status.phrase}", *map(": ".join, headers.items())]
    return "\r\n".join(lines).encode() + HEAD_TERMINATOR + body
