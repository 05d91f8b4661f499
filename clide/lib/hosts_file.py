"""The names that the engine wrote into /etc/hosts. Clients send no DNS query for them."""

from collections import defaultdict
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path

from clide.policy import names
from clide.policy.addresses import Address


def read_hosts_file() -> dict[str, list[Address]]:
    addresses_by_name = defaultdict(list)
    for line in Path("/etc/hosts").read_text().splitlines():
        fields = line.partition("#")[0].split()
        for name in filter(None, map(names.normalize_name, fields[1:])):
            with suppress(ValueError):
                addresses_by_name[name].append(ip_address(fields[0]))
    return dict(addresses_by_name)
