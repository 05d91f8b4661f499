"""Reads the packet filter's denials from an NFLOG socket (linux/netfilter/nfnetlink_log.h)."""

import socket
import struct
from collections.abc import Iterator
from ipaddress import ip_address

_NETLINK_NETFILTER = 12
_SO_RCVBUFFORCE = 33
_PACKET, _CONFIG = 0x400, 0x401
_REQUEST_WITH_ACK = 0x5
_CONFIG_COMMAND, _CONFIG_MODE, _CONFIG_THRESHOLD = 1, 2, 5
_BIND, _COPY_PACKET = 1, 2
_PAYLOAD, _UID = 9, 11
_HEADER = struct.Struct("=IHHII")
_ATTRIBUTE = struct.Struct("=HH")
_PROTOCOLS = {1: "icmp", 6: "tcp", 17: "udp", 58: "icmp"}
# Enough for the addresses and ports, so no payload is ever copied.
_COPIED_BYTES = 64


def open_nflog_socket(group: int) -> socket.socket:
    """Needs NET_ADMIN; reading the socket afterwards does not."""
    body = struct.pack("!BBH", socket.AF_UNSPEC, 0, group) + b"".join(
        _ATTRIBUTE.pack(_ATTRIBUTE.size + len(value), kind) + value.ljust(_align_length(len(value)))
        for kind, value in (
            (_CONFIG_COMMAND, bytes([_BIND])),
            (_CONFIG_MODE, struct.pack("!IBx", _COPIED_BYTES, _COPY_PACKET)),
            (_CONFIG_THRESHOLD, struct.pack("!I", 1)),
        )
    )
    netlink_socket = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _NETLINK_NETFILTER)
    try:
        netlink_socket.setsockopt(socket.SOL_SOCKET, _SO_RCVBUFFORCE, 8 << 20)
    except PermissionError:
        netlink_socket.setsockopt(
            socket.SOL_SOCKET, socket.SO_RCVBUF, 8 << 20
        )  # A rootless engine.
    netlink_socket.send(
        _HEADER.pack(_HEADER.size + len(body), _CONFIG, _REQUEST_WITH_ACK, 0, 0) + body
    )
    (error,) = struct.unpack_from("=i", netlink_socket.recv(4096), _HEADER.size)
    if error:
        raise OSError(-error, "NFLOG is not available")
    return netlink_socket


def parse_denials(data: bytes) -> Iterator[dict[str, str | int]]:
    while len(data) >= _HEADER.size:
        length, kind, *_ = _HEADER.unpack_from(data)
        attributes = dict(_parse_attributes(data[_HEADER.size + 4 : length]))
        if kind == _PACKET and _PAYLOAD in attributes:
            owner = {"uid": int.from_bytes(attributes[_UID])} if _UID in attributes else {}
            yield {**_parse_destination(attributes[_PAYLOAD]), **owner}
        data = data[_align_length(length) :]


def _parse_destination(packet: bytes) -> dict[str, str | int]:
    if packet[0] >> 4 == 4:
        protocol, address, transport = packet[9], packet[16:20], packet[(packet[0] & 15) * 4 :]
    else:
        protocol, address, transport = packet[6], packet[24:40], packet[40:]
    name = _PROTOCOLS.get(protocol, str(protocol))
    port = {"port": int.from_bytes(transport[2:4])} if name in ("tcp", "udp") else {}
    return {"address": str(ip_address(address)), **port, "protocol": name}


def _parse_attributes(data: bytes) -> Iterator[tuple[int, bytes]]:
    while len(data) >= _ATTRIBUTE.size:
        length, kind = _ATTRIBUTE.unpack_from(data)
        yield kind, data[_ATTRIBUTE.size : length]
        data = data[_align_length(max(length, _ATTRIBUTE.size)) :]


def _align_length(length: int) -> int:
    return (length + 3) & ~3
