"""Evaluates one lookup, connection or request against the policy, as the firewall would."""

import re
from ipaddress import IPv4Address, ip_address
from typing import NamedTuple
from urllib.parse import quote

from clide.policy import names, reasons
from clide.policy.addresses import Address
from clide.policy.allowlist import Decision, Policy
from clide.policy.entry import HTTP, HTTPS, WEB_PORTS, Entry, Port
from clide.policy.repositories import is_repository_writable
from clide.policy.rule import decode_path, format_request_line
from clide.policy.syntax import parse_entry, quote_redacted_token
from clide.util.errors import InvalidInputError, quote_text

HTTP3 = Port(443, "udp")
# For protocols that have no ports. Only an entry for a whole address covers it.
NO_PORT = Port(0)
_UNRESOLVED_ADDRESS = IPv4Address(0)
_URL = re.compile(r"(?is)(?P<scheme>[a-z]+://)?(?P<host>[^/?#]*)(?P<path>/[^?#]*)?.*")


class Attempt(NamedTuple):
    """With no port it is a lookup, and with no method a connection."""

    name: str | None
    address: Address | None = None
    port: Port | None = None
    method: str | None = None
    path: str = "/"


def evaluate_attempt(policy: Policy, attempt: Attempt) -> Decision:
    name, address, port, method, path = attempt
    if port is None:
        decision = policy.decide_lookup(name or "")
        if decision.allowed and name and address and not policy.list_allow_rules(name, address):
            return Decision(False, reasons.ADDRESS_NOT_ALLOWED)
        return decision
    address = address or _UNRESOLVED_ADDRESS
    if name is None:
        decision = policy.decide_address(address, port)
    elif method:
        decision = policy.decide_request(method, name, address, port, path)
    else:
        decision = policy.decide_web(name, address, port)
    if port == HTTP3 and decision.allowed and decision.entry and not decision.entry.port:
        return Decision(False, reasons.NOT_LISTED)
    return decision


def get_inspector_handler(policy: Policy, attempt: Attempt) -> str:
    """Return the handler that the gateway routes `attempt` to, or an empty string."""
    if not (attempt.method and attempt.name and attempt.port):
        return ""
    line = format_request_line(
        attempt.method, attempt.name, attempt.port.number, decode_path(attempt.path)
    )
    return next((r.handler for r in policy.inspector_routes if re.search(r.pattern, line)), "")


def create_port(number: int, protocol: str) -> Port:
    if protocol == "udp":
        return Port(number, "udp")
    return next((web for web in WEB_PORTS if web.number == number), Port(number))


def parse_address(host: str) -> Address | None:
    try:
        return ip_address(host)
    except ValueError:
        return None


def parse_attempt(text: str, method: str | None) -> Attempt:
    """Read a URL, a host, or a host and port, with the allowlist's own parser."""
    url = _URL.fullmatch(text)
    assert url
    scheme, path = url["scheme"] or "", url["path"] or ""
    host = url["host"].rpartition("@")[2]
    if not scheme and re.search(r":\d+$", host) and path.lower() in ("/tcp", "/udp"):
        host, path = host + path, ""
    try:
        entry = parse_entry(scheme + host)
    except ValueError as error:
        raise InvalidInputError(f"{quote_redacted_token(text)} {error}") from None
    if entry.removes or entry.rule or entry.is_wildcard or entry.is_passthrough or entry.repository:
        raise InvalidInputError(
            f"{quote_redacted_token(text)} is an allowlist entry. Pass one URL or host:port, and"
            " use"
            " --method for the method."
        )
    if method and not re.fullmatch("[A-Za-z]{1,16}", method):
        raise InvalidInputError(
            f"Invalid method {quote_text(method)}. Use a method such as GET or POST."
        )
    port = entry.port or (HTTP if scheme.lower() in ("http://", "ws://") else HTTPS)
    if not isinstance(entry.host, str):
        return Attempt(None, entry.host.network_address, port)
    if not method and (path or port.route != "direct"):
        method = "WEBSOCKET" if scheme.lower().startswith("ws") else "GET"
    encoded_path = quote(path or "/", safe="".join(map(chr, range(33, 127))), errors="replace")
    return Attempt(
        names.normalize_name(entry.host), None, port, method and method.upper(), encoded_path
    )


def is_entry_allowed(policy: Policy, entry: Entry) -> bool:
    """Return whether adding `entry` would certainly change nothing."""
    if entry.repository:
        return is_repository_writable(policy, str(entry.host), entry.repository)
    if entry.is_passthrough and policy.terminates_tls(str(entry.host)):
        return False
    if any(
        str(existing) == str(entry) for existing in policy.entries if existing.host == entry.host
    ):
        return True
    if entry.port and entry.port.route == "direct" and isinstance(entry.host, str):
        # `https://HOST:PORT` opens the same port, but only to TLS.
        open_ports = policy.get_open_ports(entry.host)
        if entry.port not in open_ports and any(port[:2] == entry.port[:2] for port in open_ports):
            return False
    decisions = [evaluate_attempt(policy, attempt) for attempt in _list_entry_attempts(entry)]
    return bool(decisions) and all(d.allowed and d.entry and not d.entry.rule for d in decisions)


def _list_entry_attempts(entry: Entry) -> list[Attempt]:
    """Return the attempts that `entry` covers, if it is a plain entry for one host."""
    if isinstance(entry.host, str):
        is_plain = not (entry.is_wildcard or entry.rule)
        return [Attempt(entry.host, None, port) for port in entry.named_ports if is_plain]
    is_single_address = entry.host.num_addresses == 1
    return [Attempt(None, entry.host[0], entry.port or NO_PORT)] if is_single_address else []
