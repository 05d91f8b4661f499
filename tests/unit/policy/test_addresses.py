from ipaddress import ip_address

import pytest

from clide.settings.model import Settings


def get_open_ports(entry, address):
    policy = Settings.from_values({"CLIDE_ALLOWED_HOSTS": entry}).build_policy({})
    allow_rules = policy.list_allow_rules("host.docker.internal", ip_address(address))
    return [rule.port.number for rule in allow_rules]


@pytest.mark.parametrize("address", ["0.250.250.254", "169.254.1.2"], ids=["OrbStack", "Podman"])
def test_host_is_reachable_by_exact_name_and_not_by_wildcard(address):
    assert get_open_ports("host.docker.internal:5432", address) == [5432]
    assert get_open_ports("*.docker.internal:5432", address) == []


@pytest.mark.parametrize("address", ["0.0.0.0", "0.250.250.200", "169.254.1.1"])
def test_neighboring_special_addresses_stay_denied(address):
    assert get_open_ports("host.docker.internal:5432", address) == []
