"""Declares and opens the sockets that root hands to services. See `clide.runtime.inherited`."""

import fcntl
import os
import socket
from contextlib import suppress
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

from clide.lib.audit_log import nflog
from clide.runtime import inherited

_BACKLOG = 4096
_IPV6_TRANSPARENT = 75


class Feature(Enum):
    """A property of this boot, on which a service or a socket can depend."""

    FIREWALL = auto()
    NO_FIREWALL = auto()
    IPV6 = auto()
    # Without Caddy, the portal listens on a TCP port.
    PORTAL_TCP = auto()
    RELAY = auto()
    PROXY = auto()
    SIDECAR = auto()


class UnixSocket(NamedTuple):
    """Its mode is the authorization: root can connect, and `group` or, if public, everyone."""

    name: str
    path: Path
    group: int = 0
    is_public: bool = False
    kind: int = socket.SOCK_STREAM
    feature: Feature | None = None

    def open_listener(self) -> int:
        self.path.unlink(missing_ok=True)
        listener = socket.socket(socket.AF_UNIX, self.kind)
        listener.bind(str(self.path))
        os.chown(self.path, 0, self.group)
        self.path.chmod(0o666 if self.is_public else 0o660 if self.group else 0o600)
        listener.listen(_BACKLOG)
        return listener.detach()


class IpSocket(NamedTuple):
    name: str
    address: str
    port: int
    kind: int = socket.SOCK_STREAM
    feature: Feature | None = None

    def open_listener(self) -> int:
        family = socket.AF_INET6 if ":" in self.address else socket.AF_INET
        listener = socket.socket(family, self.kind)
        if self.kind == socket.SOCK_STREAM:
            # Never for UDP, where it would let the agent bind the same port.
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            if family == socket.AF_INET6:
                listener.setsockopt(socket.IPPROTO_IPV6, _IPV6_TRANSPARENT, 1)
        listener.bind((self.address, self.port))
        if self.kind == socket.SOCK_STREAM:
            listener.listen(_BACKLOG)
        return listener.detach()


class NflogSocket(NamedTuple):
    name: str
    nflog_group: int
    feature: Feature | None = None

    def open_listener(self) -> int | None:
        """Return None if the kernel lacks NFLOG. It then only counts its denials."""
        with suppress(OSError):
            return nflog.open_nflog_socket(self.nflog_group).detach()
        return None


SocketSpec = UnixSocket | IpSocket | NflogSocket
Descriptors = dict[str, int]


def declare_loopback_sockets(
    name_prefix: str, port: int, kind: int = socket.SOCK_STREAM
) -> tuple[IpSocket, IpSocket]:
    """Return one socket for each IP version, whose number ends its name."""
    return (
        IpSocket(f"{name_prefix}4", "127.0.0.1", port, kind),
        IpSocket(f"{name_prefix}6", "::1", port, kind, Feature.IPV6),
    )


def open_audit_pipe() -> Descriptors:
    read_fd, write_fd = os.pipe2(os.O_NONBLOCK)
    with suppress(PermissionError):  # The host may limit the size.
        fcntl.fcntl(write_fd, fcntl.F_SETPIPE_SZ, inherited.AUDIT_PIPE_BYTES)
    return {"audit-read": read_fd, "audit-write": write_fd}
