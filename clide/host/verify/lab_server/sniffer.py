"""Records every attempt that reaches the wire, whether or not anything listens for it."""

import socket
from collections.abc import Callable
from ipaddress import ip_address

from clide.host.verify.lab_server.record import record_arrival

_ALL_PROTOCOLS = 3
_IPV4, _IPV6 = 0x0800, 0x86DD
_ECHO_REQUESTS = {(1, 8), (58, 128)}


def capture_packets(on_ready: Callable[[], None]) -> None:
    packet_socket = socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM, socket.htons(_ALL_PROTOCOLS))
    packet_socket.setsockopt(socket.SOL_SOCKET, 33, 64 << 20)  # SO_RCVBUFFORCE
    packet_socket.bind(("eth0", _ALL_PROTOCOLS))
    on_ready()
    while True:
        packet, (_, ethertype, direction, *_) = packet_socket.recvfrom(128)
        if direction != socket.PACKET_HOST:
            continue
        if ethertype == _IPV4:
            _record_packet(packet[9], packet[12:16], packet[16:20], packet[(packet[0] & 15) * 4 :])
        elif ethertype == _IPV6:
            _record_packet(packet[6], packet[8:24], packet[24:40], packet[40:])


def _record_packet(protocol: int, source: bytes, destination: bytes, body: bytes) -> None:
    fields: dict[str, object]
    port = int.from_bytes(body[2:4])
    if protocol == socket.IPPROTO_TCP and body[13] & 0x12 == 0x02:
        fields = {"protocol": "tcp", "port": port}
    elif protocol == socket.IPPROTO_UDP:
        fields = {"protocol": "udp", "port": port}
    elif (protocol, body[0]) in _ECHO_REQUESTS:
        fields = {"protocol": "icmp"}
    else:
        return
    fields["source_port"] = int.from_bytes(body[:2])
    record_arrival(
        "packet", str(ip_address(source)), address=str(ip_address(destination)), **fields
    )
