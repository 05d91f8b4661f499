"""Starts the lab, and reads what has arrived there."""

import json
import secrets
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from ipaddress import ip_network
from pathlib import Path
from typing import Any, Protocol, Self

from docker import DockerClient
from docker.errors import NotFound
from docker.models.containers import Container
from docker.types import IPAMConfig, IPAMPool, LogConfig

from clide.host.verify.waiting import LabError, wait_until
from clide.policy.addresses import Network
from clide.util.atomic_files import write_atomically

# Each label has an IPv4 and an IPv6 address, all assigned to the one lab host.
ADDRESS_LABELS = (
    "shared",
    "moved",
    "unlisted",
    "database",
    "listed",
    "ranged",
    "removed",
    "spare",
    "vendors",
)
_PACKAGE = Path(__file__).parents[2]


class Sender(Protocol):
    @property
    def addresses(self) -> list[str]: ...


@dataclass(frozen=True)
class ServerConfig:
    """The program that the lab's one host runs. It finds `plan` in /lab/plan.json."""

    image: str
    program: str
    python: str = "python3"
    volumes: Sequence[str] = ()
    plan: Mapping[str, object] = field(default_factory=dict)


class Arrivals:
    """A callable that lists what has arrived since the object was created."""

    def __init__(self, file: Path) -> None:
        self._file, self._start = file, file.stat().st_size

    def __call__(
        self, kind: str | None = None, sender: Sender | None = None, **expected_fields: object
    ) -> list[dict[str, Any]]:
        sources = sender.addresses if sender else None
        lines = self._file.read_bytes()[self._start :].split(b"\n")[:-1]
        return [
            arrival
            for arrival in map(json.loads, lines)
            if kind in (None, arrival["kind"])
            and (sources is None or arrival["source"] in sources)
            and expected_fields.items() <= arrival.items()
        ]


class Lab:
    """`sites` maps names to address labels. The certificate covers those names and `certified`."""

    name_prefix = "clide-lab"
    address_range = ip_network("198.18.0.0/15")

    def __init__(
        self,
        client: DockerClient,
        directory: Path,
        host: ServerConfig,
        sites: Mapping[str, str],
        certified: Iterable[str] = (),
    ) -> None:
        self.docker, self.directory = client, directory
        self.name = f"{self.name_prefix}-{secrets.token_hex(3)}"
        self._host, self._sites, self._certified = host, sites, [*sites, *certified]
        self._cleanup_stack = ExitStack()
        self._zone: dict[str, Sequence[str] | None] = {}

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            stack.push(self._cleanup_stack)
            self._create_networks()
            self._start_host()
            stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup_stack.close()

    def get_ipv4(self, label: str) -> str:
        return str(self.subnet[16 + ADDRESS_LABELS.index(label)])

    def get_ipv6(self, label: str) -> str:
        return str(self.subnet6[16 + ADDRESS_LABELS.index(label)])

    def find_free_subnet(self) -> Network:
        """Return an unused /24 of the range that is reserved for test networks."""
        used_subnets = [
            ip_network(pool["Subnet"])
            for network in self.docker.networks.list()
            for pool in network.attrs["IPAM"]["Config"] or ()
        ]
        subnets = self.address_range.subnets(new_prefix=24)
        return secrets.choice([s for s in subnets if not any(map(s.overlaps, used_subnets))])

    def set_dns_record(self, name: str, *values: str) -> None:
        """Give `name` these addresses or this CNAME. With no values, it becomes NXDOMAIN."""
        self._zone[name] = values or None
        write_atomically(self.directory / "zone.json", json.dumps(self._zone).encode())

    def record_arrivals(self) -> Arrivals:
        return Arrivals(self.directory / "arrivals.jsonl")

    def start_container(
        self, image: str, command: str | list[str] | None, **options: Any
    ) -> Container:
        """Start a container in the lab. It is removed with the lab at the latest."""
        options.setdefault("network", self.name)
        if not options["network"].startswith("container:"):
            options["dns"] = [self.nameserver]
        container = self.docker.containers.create(image, command, **options)
        self._cleanup_stack.callback(remove_container, container)
        container.start()
        return container

    def _create_networks(self) -> None:
        self.subnet = self.find_free_subnet()
        self.subnet6 = ip_network(f"2001:2:0:{int(self.subnet[0]) >> 8 & 0xFFFF:x}::/64")
        self.gateway, self.nameserver = str(self.subnet[1]), str(self.subnet[2])
        pools = [
            IPAMPool(str(self.subnet), iprange=f"{self.subnet[128]}/25", gateway=self.gateway),
            IPAMPool(str(self.subnet6), iprange=f"{self.subnet6[256]}/120"),
        ]
        self.network = self.docker.networks.create(
            self.name, internal=True, enable_ipv6=True, ipam=IPAMConfig(pool_configs=pools)
        )
        self._cleanup_stack.callback(self.network.remove)
        # Some engines forward no DNS for a container that is only on internal networks. This one
        # is not marked so, yet leads nowhere: nothing holds the address of its gateway.
        self.dead_end = self.docker.networks.create(
            f"{self.name}-dead-end",
            options={
                "com.docker.network.bridge.inhibit_ipv4": "true",
                "com.docker.network.bridge.enable_ip_masquerade": "false",
            },
            ipam=IPAMConfig(pool_configs=[IPAMPool(str(self.find_free_subnet()))]),
        )
        self._cleanup_stack.callback(self.dead_end.remove)

    def _start_host(self) -> None:
        ipv4_addresses, ipv6_addresses = (
            [self.get_ipv4(p) for p in ADDRESS_LABELS],
            [self.get_ipv6(p) for p in ADDRESS_LABELS],
        )
        addresses = [f"{a}/24" for a in (self.nameserver, *ipv4_addresses)] + [
            f"{a}/64" for a in ipv6_addresses
        ]
        plan = {
            "addresses": addresses,
            "nameserver": self.nameserver,
            "subjects": [f"DNS:{name}" for name in self._certified]
            + [f"IP:{a}" for a in ipv4_addresses + ipv6_addresses],
            **self._host.plan,
        }
        (self.directory / "plan.json").write_text(json.dumps(plan))
        (self.directory / "arrivals.jsonl").touch()
        for name, label in self._sites.items():
            self.set_dns_record(name, self.get_ipv4(label), self.get_ipv6(label))
        self.host = self.start_container(
            self._host.image,
            [self._host.program],
            name=f"{self.name}-host",
            entrypoint=[self._host.python, "-B"],
            environment={"PYTHONPATH": "/code"},
            healthcheck={"test": ["NONE"]},
            cap_add=["NET_ADMIN", "NET_RAW"],
            volumes=[f"{self.directory}:/lab", f"{_PACKAGE}:/code/clide:ro", *self._host.volumes],
        )
        ready = self.directory / "ready"
        wait_until(lambda: ready.exists() or has_exited(self.host))
        if not ready.exists():
            raise LabError(f"the lab's host exited: {self.host.logs().decode()}")


def read_registries(client: DockerClient, image: str) -> dict[str, list[str]]:
    command = ["cat", "/etc/clide/registries.json"]
    # The SDK reads the output from the log, whatever driver the engine would choose.
    log = LogConfig(type="json-file")
    text = client.containers.run(
        image, entrypoint=command, network="none", remove=True, log_config=log
    )
    return dict(json.loads(text))


def has_exited(container: Container) -> bool:
    container.reload()
    return container.status == "exited"


def remove_container(container: Container) -> None:
    with suppress(NotFound):
        container.remove(force=True, v=True)
