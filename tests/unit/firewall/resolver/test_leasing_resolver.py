import asyncio
from ipaddress import ip_address
from unittest.mock import AsyncMock, Mock

import pytest

from clide.policy.allowlist import Policy
from clide.policy.syntax import parse_entry_list
from firewall.common import leases
from firewall.resolver import leasing_resolver
from firewall.resolver.upstream import Answer, UnavailableError


def test_exact_name_in_use_is_leased_again_before_it_expires(monkeypatch):
    request_leases, upstream = AsyncMock(), AsyncMock()
    upstream.resolve_name.return_value = Answer((ip_address("198.51.100.7"),))
    monkeypatch.setattr(leasing_resolver, "_request_leases", request_leases)
    monkeypatch.setattr(leasing_resolver, "UpstreamResolver", lambda: upstream)
    monkeypatch.setattr(leases, "MAX_LEASE_SECONDS", 0.03)
    resolver = leasing_resolver.LeasingResolver(
        Policy(parse_entry_list("db:5432 *.b.test").entries), [4], Mock()
    )

    async def resolve_and_renew():
        await resolver.resolve_name("a.b.test", 4)
        await resolver.resolve_name("db", 4)
        renewal_task = asyncio.create_task(resolver.renew_leases())
        while request_leases.await_count < 5:  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        renewal_task.cancel()

    asyncio.run(asyncio.wait_for(resolve_and_renew(), 10))
    assert {call.args[0] for call in upstream.resolve_name.await_args_list[1:]} == {"db"}


def test_wildcard_lookup_over_limit_fails_and_exact_name_still_resolves(monkeypatch):
    async def resolve_name(name, _version):
        return Answer(exists=False) if name == "db" else await asyncio.Future()

    monkeypatch.setattr(
        leasing_resolver, "UpstreamResolver", lambda: Mock(resolve_name=resolve_name)
    )
    resolver = leasing_resolver.LeasingResolver(
        Policy(parse_entry_list("db:5432 *.b.test").entries), [4], Mock()
    )

    async def exceed_limit():
        lookups = (
            resolver.resolve_name(f"n{n}.b.test", 4)
            for n in range(leasing_resolver.MAX_IN_FLIGHT_COUNT)
        )
        pending_tasks = list(map(asyncio.create_task, lookups))
        await asyncio.sleep(0)
        with pytest.raises(UnavailableError):
            await resolver.resolve_name("more.b.test", 4)
        assert not (await resolver.resolve_name("db", 4)).exists
        assert not any(task.done() for task in pending_tasks)

    asyncio.run(asyncio.wait_for(exceed_limit(), 10))
