"""Resolves an allowed name, and returns its addresses only once the packet filter allows them."""

import asyncio
import time
from collections import Counter
from collections.abc import Collection
from contextlib import nullcontext, suppress
from dataclasses import replace
from typing import NoReturn

from clide.ipc import aio
from clide.lib.audit_log.audit_logger import AuditLogger
from clide.lib.hosts_file import read_hosts_file
from clide.policy.allowlist import Policy
from clide.policy.proxy import get_synthetic_address
from clide.policy.reasons import ADDRESS_NOT_ALLOWED
from clide.runtime import paths
from clide.util.errors import ClideError
from firewall.common import leases, network
from firewall.resolver.upstream import MAX_TTL_SECONDS, Answer, UnavailableError, UpstreamResolver

# Short, since the engine gives a container's name a ten-minute TTL, yet its address can change.
MAX_CACHE_SECONDS = 2
# Counted separately for exact names and for wildcard matches, which the agent can generate.
MAX_IN_FLIGHT_COUNT = 256
# Older engines forward only 100 concurrent queries, and some must remain for exact names.
MAX_WILDCARD_QUERY_COUNT = 48
# Below the gateway's own 13 s. A client that repeats its query joins the running lookup.
_LEASE_TIMEOUT_SECONDS = 12

Query = tuple[str, int]


class LeasingResolver:
    def __init__(self, policy: Policy, versions: Collection[int], recorder: AuditLogger) -> None:
        self._versions, self._recorder = versions, recorder
        self._upstream = UpstreamResolver()
        self._hosts_file = read_hosts_file()
        self._lookups: dict[Query, asyncio.Task[Answer]] = {}
        self._in_flight: Counter[bool] = Counter()
        self._wildcard_semaphore = asyncio.Semaphore(MAX_WILDCARD_QUERY_COUNT)
        self._queries_to_renew: set[Query] = set()
        self.set_policy(policy)

    def set_policy(self, policy: Policy) -> None:
        """Also clear the cache, since a name may now have ports that its leases did not open."""
        self._policy, self._lookups = policy, {}
        self._exact_names = {entry.host for entry in policy.entries}
        self._queries_to_renew = {q for q in self._queries_to_renew if q[0] in self._exact_names}

    async def resolve_name(self, name: str, version: int) -> Answer:
        if version not in self._versions or not self._policy.get_open_ports(name):
            return Answer()
        if (
            (proxy := self._policy.proxy)
            and proxy.is_used_for(name)
            and name not in self._hosts_file
        ):
            return Answer((get_synthetic_address(name),) if version == 4 else (), MAX_TTL_SECONDS)
        query = (name, version)
        if query not in self._lookups:
            is_exact = name in self._exact_names
            if self._in_flight[is_exact] >= MAX_IN_FLIGHT_COUNT:
                raise UnavailableError
            self._in_flight[is_exact] += 1
            self._lookups[query] = asyncio.create_task(self._run_lookup(query, is_exact))
        return await asyncio.shield(self._lookups[query])

    async def renew_leases(self) -> NoReturn:
        """Renew the leases of exact names, for clients that resolve once and connect for days."""
        while True:
            started_at = time.monotonic()
            for query in list(self._queries_to_renew):
                with suppress(UnavailableError):
                    await self.resolve_name(*query)
            await asyncio.sleep(started_at + leases.MAX_LEASE_SECONDS / 3 - time.monotonic())

    async def _run_lookup(self, query: Query, is_exact: bool) -> Answer:
        cache_seconds, lookups = 0, self._lookups
        try:
            async with nullcontext() if is_exact else self._wildcard_semaphore:
                if not self._policy.get_open_ports(query[0]):  # Removed while it waited.
                    return Answer()
                answer = await self._lease_addresses(
                    query[0], await self._upstream.resolve_name(*query)
                )
            cache_seconds = min(answer.ttl, MAX_CACHE_SECONDS)
            if answer.addresses and query[0] in self._exact_names:
                self._queries_to_renew.add(query)
            return answer
        finally:
            self._in_flight[is_exact] -= 1
            asyncio.get_running_loop().call_later(cache_seconds, lookups.pop, query, None)

    async def _lease_addresses(self, name: str, answer: Answer) -> Answer:
        allowed_addresses = []
        for address in answer.addresses:
            if self._policy.list_allow_rules(name, address) and not network.is_local_address(
                address
            ):
                allowed_addresses.append(address)
            else:
                self._recorder.record_event(
                    "lookup", "refused", name=name, address=str(address), reason=ADDRESS_NOT_ALLOWED
                )
        if allowed_addresses:
            await _request_leases([leases.Lease(name, address) for address in allowed_addresses])
        return replace(answer, addresses=tuple(allowed_addresses))


async def _request_leases(requested_leases: list[leases.Lease]) -> None:
    request = leases.build_request(requested_leases)
    try:
        is_allowed = await aio.send_request(paths.LEASE_SOCKET, request, _LEASE_TIMEOUT_SECONDS)
    except ClideError as error:
        raise UnavailableError from error
    if not is_allowed:
        raise UnavailableError
