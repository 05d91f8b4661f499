"""The watchdog's health probes. Each makes a service do a part of its real work.

A probe takes a timeout in seconds, and returns a problem that a restart would not fix, or None.
It raises OSError if the service does not respond.
"""

import re
import socket
import time
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from threading import Lock

from clide.ipc import client, health
from clide.ipc.protocol import NoResponseError
from clide.lib.audit_log.audit_logger import AuditLogger
from clide.runtime import paths
from clide.util.errors import ClideError
from entrypoint.common import traffic
from firewall.common import layout

Probe = Callable[[float], str | None]

_HTTP_REQUEST = b"GET %s HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n"
# Without the query, the response would include the watchdog's own last report.
_TERMINAL_HEALTH_REQUEST = _HTTP_REQUEST % b"/healthz?only=terminal"
_RELAY_STATUS_REQUEST = _HTTP_REQUEST % b"/status"
_RELAY_READ_REQUEST = _HTTP_REQUEST % b"/api/relay/channels/any/messages?latest=1"
_LOCALHOST_DNS_QUERY = b"\0\1\1\0\0\1\0\0\0\0\0\0\x09localhost\0\0\1\0\1"


def make_rpc_probe(socket_path: Path) -> Probe:
    """Return the probe of a service that handles `health.GET_HEALTH` on `socket_path`."""

    def get_problem(timeout_seconds: float) -> str | None:
        try:
            request = health.GET_HEALTH()
            result = client.send_request(socket_path, request, timeout_seconds=timeout_seconds)
        except NoResponseError:
            raise ConnectionError from None
        except ClideError as error:
            return str(error)
        return result["problem"]

    return get_problem


class DeferredProbe:
    """Skips the first call, so that a service that starts slowly does not delay the boot."""

    def __init__(self, probe: Probe) -> None:
        self._probe, self._was_called = probe, False

    def __call__(self, timeout_seconds: float) -> str | None:
        was_called, self._was_called = self._was_called, True
        return self._probe(timeout_seconds) if was_called else None


class GatewayProbe:
    """Also collects HAProxy's counters: its traffic, and the log events that it dropped."""

    def __init__(self) -> None:
        self._dropped_count = 0

    def __call__(self, timeout_seconds: float) -> None:
        stats_socket = paths.get_probe_socket("gateway")
        info = _send_text(stats_socket, b"show info\n", timeout_seconds, read_all=True)
        _send_text(paths.GATEWAY_MASTER_SOCKET, b"show version\n", timeout_seconds)
        dropped_count = sum(map(int, re.findall(r"DroppedLogs: (\d+)", info)))
        # A lower count means that the gateway has restarted.
        reported_count = self._dropped_count if dropped_count >= self._dropped_count else 0
        self._recorder.report_lost_events(dropped_count - reported_count)
        self._dropped_count = dropped_count
        traffic.sample_traffic()

    @cached_property
    def _recorder(self) -> AuditLogger:
        return AuditLogger.from_inherited_pipe()


def probe_resolver(timeout_seconds: float) -> None:
    # Sent to port 53, so this also shows that queries are still redirected.
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as connection:
        connection.settimeout(timeout_seconds)
        connection.sendto(_LOCALHOST_DNS_QUERY, (layout.ENGINE_RESOLVER, 53))
        connection.recv(512)


def probe_relay(timeout_seconds: float) -> str | None:
    """Read from its database, and then fetch the outcome of its last write."""
    if " 200 " not in _send_text(paths.RELAY_WATCH_SOCKET, _RELAY_READ_REQUEST, timeout_seconds):
        return "cannot read its database; see the box's log"
    if " 200 " not in _send_text(paths.RELAY_WATCH_SOCKET, _RELAY_STATUS_REQUEST, timeout_seconds):
        return "cannot write its database; free some space in the state volume"
    return None


def probe_portal(timeout_seconds: float) -> None:
    if not _portal_status.fetch_status_line(timeout_seconds):
        raise ConnectionError


def probe_ttyd(timeout_seconds: float) -> None:
    # ttyd runs as the agent, so only the portal parses its output.
    if " 200 " not in _portal_status.fetch_status_line(timeout_seconds):
        raise ConnectionError


class _PortalStatus:
    """One request serves every probe that starts before it ends."""

    def __init__(self) -> None:
        self._lock, self._status_line, self._end_time = Lock(), "", 0.0

    def fetch_status_line(self, timeout_seconds: float) -> str:
        """Return an empty string if there is no response."""
        start_time = time.monotonic()
        with self._lock:
            if self._end_time <= start_time:
                try:
                    self._status_line = _send_text(
                        paths.PORTAL_SOCKET, _TERMINAL_HEALTH_REQUEST, timeout_seconds
                    )
                except OSError:
                    self._status_line = ""
                self._end_time = time.monotonic()
            return self._status_line


_portal_status = _PortalStatus()


def _send_text(
    socket_path: Path, request: bytes, timeout_seconds: float, *, read_all: bool = False
) -> str:
    """Return the response's first line, or with `read_all` all of it."""
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(timeout_seconds)
        connection.connect(str(socket_path))
        connection.sendall(request)
        stream = connection.makefile("rb")
        response = stream.read(16384) if read_all else stream.readline(1024)
    if not response:
        raise ConnectionResetError
    return response.decode(errors="replace").strip()
