"""Answers from zone.json, which the lab rewrites. A value that is a name is a CNAME."""

import json
import re
import socketserver
import time
from pathlib import Path

import dns.message
import dns.rcode
import dns.rdatatype
import dns.rrset

from clide.host.verify.lab_server.record import record_arrival


def build_dns_response(message: bytes, source: str, max_size: int) -> bytes:
    query = dns.message.from_wire(message)
    name = query.question[0].name.to_text(omit_final_dot=True)
    record_type = dns.rdatatype.to_text(query.question[0].rdtype)
    record_arrival("question", source, name=name, type=record_type, wire=message.hex())
    time.sleep(3 if name.startswith("slow.") else 0)
    zone = json.loads(Path("/lab/zone.json").read_text())
    response = dns.message.make_response(query, recursion_available=True)
    for _ in range(8):
        values = zone.get(name.lower(), zone.get("*." + name.lower().partition(".")[2]))
        if values is None:
            # systemd-resolved fails a bare name, and does not just deny it.
            response.set_rcode(dns.rcode.NXDOMAIN if "." in name else dns.rcode.SERVFAIL)
            break
        if _get_record_type(values[0]) != "CNAME":
            if texts := [value for value in values if _get_record_type(value) == record_type]:
                ttl = 60 if name.startswith("lasting.") else 0
                response.answer.append(
                    dns.rrset.from_text_list(name + ".", ttl, "IN", record_type, texts)
                )
            break
        response.answer.append(dns.rrset.from_text(name + ".", 0, "IN", "CNAME", values[0] + "."))
        name = values[0]
    return response.to_wire(max_size=max_size, prefer_truncation=True, want_shuffle=False)


def _get_record_type(value: str) -> str:
    return "AAAA" if ":" in value else "A" if re.fullmatch(r"[0-9.]+", value) else "CNAME"


class UdpHandler(socketserver.BaseRequestHandler):
    def handle(self) -> None:
        message, udp_socket = self.request
        response = build_dns_response(message, self.client_address[0], 512)
        if not Path("/lab/dns-down").exists():
            udp_socket.sendto(response, self.client_address)


class TcpHandler(socketserver.StreamRequestHandler):
    def handle(self) -> None:
        message = self.rfile.read(int.from_bytes(self.rfile.read(2)))
        response = build_dns_response(message, self.client_address[0], 65535)
        self.wfile.write(len(response).to_bytes(2) + response)


def create_servers(address: str) -> list[socketserver.BaseServer]:
    return [
        socketserver.ThreadingUDPServer((address, 53), UdpHandler),
        socketserver.ThreadingTCPServer((address, 53), TcpHandler),
    ]
