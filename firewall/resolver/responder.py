"""Builds the response to one DNS query, from a client in the box or from the gateway."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from ipaddress import ip_address

import dns.exception
import dns.flags
import dns.message
import dns.opcode
import dns.rcode
import dns.rdataclass
import dns.rdatatype
import dns.rrset

from clide.lib.audit_log.audit_logger import AuditLogger
from clide.policy.allowlist import Policy
from firewall.common import layout
from firewall.resolver.upstream import MAX_TTL_SECONDS, Answer, UnavailableError

_IP_VERSIONS = {dns.rdatatype.A: 4, dns.rdatatype.AAAA: 6}
_RECORD_TYPES = {4: "A", 6: "AAAA", None: "other"}
_LOOPBACK = {4: ip_address("127.0.0.1"), 6: ip_address("::1")}

ResolveFunction = Callable[[str, int | None], Awaitable[Answer]]


class Responder:
    def __init__(
        self,
        get_policy: Callable[[], Policy],
        resolve: Callable[[str, int], Awaitable[Answer]],
        recorder: AuditLogger,
    ) -> None:
        self._get_policy, self._resolve, self._recorder = get_policy, resolve, recorder

    async def resolve_for_client(self, name: str, version: int | None) -> Answer:
        if name.rpartition(".")[2] == "localhost":
            return Answer((_LOOPBACK[version],) if version else (), MAX_TTL_SECONDS)
        # These are not logged. They let the audit service name an address that iptables rejects.
        note = partial(self._recorder.send_event, "lookup", "allowed", name=name)
        note()
        answer = await self._resolve_if_allowed(self._get_policy(), name, version)
        for address in answer.addresses:
            note(address=str(address))
        return answer

    async def resolve_for_gateway(self, query_name: str, version: int | None) -> Answer:
        """Resolve `HEX-ADDRESS.name` to that address if `name` has it, else to one that it has.

        This preserves the client's choice among a name's addresses, and so its failover.
        """
        hex_address, _, name = query_name.partition(".")
        answer = await self._resolve_if_allowed(self._get_policy().with_chat, name, version)
        if hex_address == layout.EVERY_ADDRESS:
            return answer
        matching_addresses = tuple(a for a in answer.addresses if a.packed.hex() == hex_address)
        return replace(answer, addresses=matching_addresses or answer.addresses[:1])

    async def _resolve_if_allowed(self, policy: Policy, name: str, version: int | None) -> Answer:
        decision = policy.decide_lookup(name)
        if not decision.allowed:
            entry, record_type = str(decision.entry or ""), _RECORD_TYPES[version]
            self._recorder.record_event(
                "lookup",
                "refused",
                name=name,
                type=record_type,
                reason=decision.reason,
                entry=entry,
            )
            return Answer(exists=False)
        # Other record types could carry data out, and no connection needs them.
        return await self._resolve(name, version) if version else Answer()


async def build_response(
    message: bytes, resolve: ResolveFunction, *, is_tcp: bool = False
) -> bytes | None:
    """Return the response, or None if `message` is not a standard query with one question."""
    try:
        query = dns.message.from_wire(message)
    except dns.exception.DNSException:
        return None
    if query.flags & dns.flags.QR or query.opcode() != dns.opcode.QUERY or len(query.question) != 1:
        return None
    question = query.question[0]
    # The text form escapes a dot or a control byte inside a label, and no valid name has a `\`.
    name = question.name.to_text(omit_final_dot=True).lower()
    version = _IP_VERSIONS.get(question.rdtype) if question.rdclass == dns.rdataclass.IN else None
    response = dns.message.make_response(query, recursion_available=True)
    try:
        answer = await resolve(name, version)
    except UnavailableError:
        response.set_rcode(dns.rcode.SERVFAIL)
    else:
        response.set_rcode(dns.rcode.NOERROR if answer.exists else dns.rcode.NXDOMAIN)
        if texts := [str(address) for address in answer.addresses]:
            records = dns.rrset.from_text_list(
                question.name, answer.ttl, "IN", question.rdtype, texts
            )
            response.answer.append(records)
    max_bytes = 65535 if is_tcp else max(512, query.payload)
    return response.to_wire(max_size=max_bytes, prefer_truncation=True, want_shuffle=False)
