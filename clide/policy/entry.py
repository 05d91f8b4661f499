"""One parsed entry of the allowlist."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from clide.policy.addresses import Network
from clide.policy.rule import Rule

Protocol = Literal["tcp", "udp"]
# How a connection leaves: through one of the gateway's listeners, or directly. No entry has the
# route "inspect", which is the shortcut to TLS termination, or "proxy", which is the upstream
# proxy's port and is reachable only by the tunnel service.
Route = Literal["tls", "inspect", "http", "direct", "proxy"]


class Port(NamedTuple):
    number: int
    protocol: Protocol = "tcp"
    route: Route = "direct"


HTTPS = Port(443, "tcp", "tls")
HTTP = Port(80, "tcp", "http")
WEB_PORTS = (HTTPS, HTTP)
# The origin of an entry that was added at run time and is not in .env.
GRANT_ORIGIN = "grant"
OPERATOR_ORIGINS = ("CLIDE_ALLOWED_HOSTS", GRANT_ORIGIN)
# The origin of a `repo:` entry for a remote that the project had before any agent ran.
REMOTE_ORIGIN = "git remotes"


@dataclass(frozen=True)
class Entry:
    """`host` is a name, `*.name` or a range of addresses."""

    host: str | Network
    port: Port | None = None
    removes: bool = False
    origin: str = "CLIDE_ALLOWED_HOSTS"
    rule: Rule | None = None
    is_passthrough: bool = False
    # For a `repo:` entry, in lower case: `owner/name`, `group/subgroup/name` or `owner/*`.
    repository: str | None = None

    @property
    def removes_host(self) -> bool:
        return self.removes and self.rule is None and self.repository is None

    @property
    def is_wildcard(self) -> bool:
        return isinstance(self.host, str) and self.host.startswith("*.")

    @property
    def named_ports(self) -> tuple[Port, ...]:
        """The ports that this entry opens on the addresses of its name."""
        return (self.port,) if self.port else WEB_PORTS

    def covers_port(self, port: Port) -> bool:
        """With no port, an allowed name covers the web ports, and any other entry covers all."""
        if self.port is None and (self.removes or not isinstance(self.host, str)):
            return True
        return any(named_port[:2] == port[:2] for named_port in self.named_ports)

    def covers_repository(self, host: str, repository: str) -> bool:
        """Both are in lower case. `group/*` also covers the projects of subgroups."""
        if self.repository is None or self.host != host:
            return False
        if self.repository.endswith("/*"):
            return repository.startswith(self.repository.removesuffix("*"))
        return repository == self.repository

    @property
    def host_pattern(self) -> str:
        return re.escape(str(self.host)).replace(r"\*", "[^:]+")

    @cached_property
    def request_pattern(self) -> str:
        """The pattern of the request lines that this entry's rule applies to."""
        assert self.rule
        name = self.host_pattern
        ports = "|".join(str(port.number) for port in self.named_ports)
        methods = self.rule.build_methods_pattern(is_denial=self.removes)
        if not self.removes:
            return f"^{methods}:{name}:(?:{ports}){self.rule.build_allow_pattern()}$"
        ports = ports if self.port else "[0-9]+"
        return f"(?i)^{methods}:{name}:(?:{ports}){self.rule.build_deny_pattern()}$"

    @cached_property
    def request_matcher(self) -> re.Pattern[str]:
        """`re` caches only 512 patterns, and an allowlist may have more."""
        return re.compile(self.request_pattern)

    def __str__(self) -> str:
        """Return the canonical form: the shortest text that parses to this entry."""
        text = str(self.host)
        if not isinstance(self.host, str):
            text = text.removesuffix(f"/{self.host.max_prefixlen}")
        if self.port:
            text = f"[{text}]" if ":" in text else text
            text += f":{self.port.number}" + ("/udp" if self.port.protocol == "udp" else "")
            if self.port.route != "direct" and self.port not in WEB_PORTS:
                text = ("https://" if self.port.route == "tls" else "http://") + text
        if self.rule:
            text = f"{'|'.join(self.rule.methods) or '*'}:{text}{self.rule.path}"
        if self.repository:
            text = f"repo:{text}/{self.repository}"
        text = "passthrough:" * self.is_passthrough + text
        return "!" + text if self.removes else text
