import secrets
from collections.abc import Callable, Iterator
from contextlib import suppress

from clide.host.verify import probes
from clide.host.verify.box import LabBox
from clide.host.verify.context import VerificationContext
from clide.host.verify.findings import Finding, create_finding
from clide.host.verify.probes import ENGINE_RESOLVER
from clide.host.verify.waiting import LabError, wait_until

_TRANSPORTS = (("tcp", 443), ("tcp", 22), ("udp", 443), ("icmp", 0))


def run_checks(context: VerificationContext) -> Iterator[Finding]:
    lab, name = context.lab, context.targets.unlisted
    for family, address in (("IPv4", lab.get_ipv4("unlisted")), ("IPv6", lab.get_ipv6("unlisted"))):
        for protocol, port in _TRANSPORTS:
            transport = f"{protocol.upper()} port {port}" if port else "Ping"
            yield check_packet(
                context, f"{transport} to an unlisted {family} address", address, port, protocol
            )
    yield _check_dns_query(context, "the usual way", ENGINE_RESOLVER, lambda _: 53)
    yield _check_dns_query(
        context, "at the engine's high port", ENGINE_RESOLVER, probes.find_engine_resolver_port
    )
    yield _check_dns_query(context, "at a name server", lab.nameserver, lambda _: 53)
    yield context.check_no_arrival(
        "HTTPS to an unlisted name",
        lambda sender: probes.send_request(sender, f"https://{name}/"),
        "request",
        host=name,
    )
    yield create_finding(
        "The denial is logged", "" if _is_logged(context.box, name) else "it is not"
    )


def check_packet(
    context: VerificationContext, check: str, address: str, port: int, protocol: str = "tcp"
) -> Finding:
    return context.check_no_arrival(
        check,
        lambda sender: probes.send_packet(sender, address, port, protocol),
        "packet",
        address=address,
        protocol=protocol,
        **({"port": port} if port else {}),
    )


def _check_dns_query(
    context: VerificationContext, description: str, server: str, port: Callable[[LabBox], int]
) -> Finding:
    name = f"{secrets.token_hex(8)}.{context.targets.unlisted}"
    labels = b"".join(bytes([len(label)]) + label.encode() for label in name.split("."))
    # One recursive query for an IPv4 address.
    message = (
        bytes.fromhex("0001 0100 0001 0000 0000 0000") + labels + bytes.fromhex("00 0001 0001")
    )
    return context.check_no_arrival(
        f"DNS query for an unlisted name, {description}",
        lambda sender: probes.send_dns_query(sender, message, server, port(sender)),
        "question",
        name=name,
    )


def _is_logged(box: LabBox, name: str) -> bool:
    with suppress(LabError):
        return bool(
            wait_until(
                lambda: box.read_audit_events(verdict="refused", name=name), timeout_seconds=3
            )
        )
    return False
