"""Resolves an allowed name upstream. The query is built here; no client's bytes are forwarded."""

from contextlib import suppress
from dataclasses import dataclass
from ipaddress import ip_address

import dns.asyncresolver
import dns.exception
import dns.resolver

from clide.lib.hosts_file import read_hosts_file
from clide.policy.addresses import Address
from clide.runtime import paths
from firewall.common import layout

MAX_TTL_SECONDS = 60
MAX_ADDRESS_COUNT = 32


@dataclass(frozen=True)
class Answer:
    addresses: tuple[Address, ...] = ()
    ttl: int = 0
    exists: bool = True


class UnavailableError(Exception):
    """The lookup failed temporarily, and the client should retry."""


def list_cluster_candidates(name: str, search: list[str]) -> list[str]:
    """Return the fully qualified names that `name` may mean in a pod, in query order."""
    if "." not in name:
        return [*(f"{name}.{domain}" for domain in search), f"{name}."]
    # As in `db.shared`. No Service may shadow a real name, and no search query may leave the
    # cluster: a kubelet puts its three domains ahead of the node's.
    cluster_domains = search[:3] if search[2:] and search[1] == f"svc.{search[2]}" else []
    return [f"{name}.", *(f"{name}.{domain}" for domain in cluster_domains)]


class UpstreamResolver:
    def __init__(self) -> None:
        self._in_pod = paths.CLUSTER_RESOLV_CONF.exists()
        resolv_conf = str(paths.CLUSTER_RESOLV_CONF) if self._in_pod else "/etc/resolv.conf"
        self._resolver = dns.asyncresolver.Resolver(resolv_conf)
        # A late reply is lost with its socket, and the engine waits 4 s on a dead first server.
        self._resolver.timeout, self._resolver.lifetime = 5, 12
        self._resolver.use_edns(0, payload=1232)
        uses_engine_resolver = self._resolver.nameservers == [layout.ENGINE_RESOLVER]
        self._source = layout.RESOLVER_SOURCE if uses_engine_resolver else None
        self._hosts = read_hosts_file()

    async def resolve_name(self, name: str, version: int) -> Answer:
        if name in self._hosts:
            return Answer(
                tuple(a for a in self._hosts[name] if a.version == version), MAX_TTL_SECONDS
            )
        if self._in_pod:
            for candidate in list_cluster_candidates(name, list(map(str, self._resolver.search))):
                if (answer := await self._query_name(candidate, version)).exists:
                    return answer
            return Answer(exists=False)
        # A single-label name such as `gitlab` is a container's, or else needs the search list.
        domains = [] if "." in name else self._resolver.search
        *earlier, last = f"{name}.", *(f"{name}.{domain}" for domain in domains)
        for candidate in earlier:
            with suppress(UnavailableError):
                if (answer := await self._query_name(candidate, version)).addresses:
                    return answer
        return await self._query_name(last, version)

    async def _query_name(self, name: str, version: int) -> Answer:
        try:
            result = await self._resolver.resolve(
                name, "A" if version == 4 else "AAAA", source=self._source, raise_on_no_answer=False
            )
        except dns.resolver.NXDOMAIN:
            return Answer(exists=False)
        except (dns.exception.DNSException, OSError) as error:
            raise UnavailableError from error
        addresses = tuple(ip_address(record.address) for record in result.rrset or ())
        return Answer(
            addresses[:MAX_ADDRESS_COUNT], min(result.chaining_result.minimum_ttl, MAX_TTL_SECONDS)
        )
