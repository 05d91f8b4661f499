from ipaddress import ip_address

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clide.ipc import protocol
from clide.policy.allowlist import Policy
from clide.policy.syntax import parse_entry_list
from clide.util.errors import ClideError
from firewall.common import leases
from firewall.common.leases import Lease
from firewall.common.templating import render_template


def create_policy(text="a.test *.b.test db:5432 !198.18.8.8"):
    return Policy(parse_entry_list(text).entries)


def create_lease(number, name="a.test"):
    return Lease(name, ip_address("198.19.0.0") + number)


def encode_row(row):
    return protocol.encode_request(leases.ADD_LEASES([row], 60))


def list_rules_for_message(message):
    try:
        return leases.LeaseTable(create_policy()).extend_leases(leases.decode_line(message)[0], 1)
    except ClideError:
        return []


def test_message_round_trips_with_bounded_lifetime():
    assert leases.decode_line(leases.encode_line([create_lease(1)], 10**9)) == (
        [create_lease(1)],
        leases.MAX_LEASE_SECONDS,
    )
    assert len(list_rules_for_message(leases.encode_line([create_lease(1)]))) == 2


@pytest.mark.parametrize(
    "row",
    [
        ["c.test", "198.18.0.1"],
        ["*.b.test", "198.18.0.1"],
        ["x\n.b.test", "198.18.0.1"],
        ["a.test", "198.18.8.8"],
        ["a.test", "127.0.0.1"],
        ["x.b.test", "10.0.0.1"],
        ["a.test", "198.18.0.0/15"],
        ["a.test", "2001:db8::1%x -j ACCEPT"],
        ["a.test", 1],
    ],
)
def test_lease_outside_policy_adds_no_rule(row):
    assert list_rules_for_message(encode_row(row)) == []


fields = st.sampled_from(["a.test", "198.18.0.1", 443, True, None, [], "\n"]) | st.text()


@given(st.one_of(st.binary(), st.lists(fields, min_size=1, max_size=3).map(encode_row)))
def test_any_message_opens_at_most_the_listed_ports(message):
    assert {rule.port.number for rule in list_rules_for_message(message)} <= {80, 443}


@given(
    st.sampled_from(["a.test", "x.b.test", "db", "b.test", "x.a.test", "A.test"]),
    st.sampled_from(["198.18.0.1", "198.18.8.8", "10.0.0.1", "127.0.0.1", "169.254.0.1"]),
    st.sampled_from(["", "", "", "\n", " ", "/8", "%eth0"]),
)
def test_almost_valid_message_adds_only_rules_allowed_for_its_name(name, address, tail):
    expected_ports = {
        ("a.test", "198.18.0.1"): {80, 443},
        ("a.test", "10.0.0.1"): {80, 443},
        ("x.b.test", "198.18.0.1"): {80, 443},
        ("db", "198.18.0.1"): {5432},
        ("db", "10.0.0.1"): {5432},
    }.get((name, address + tail), ())
    allow_rules = list_rules_for_message(encode_row([name, address + tail]))
    assert {(str(o.address), o.port.number) for o in allow_rules} == {
        (address, port) for port in expected_ports
    }


def test_lease_lasts_from_its_latest_lookup():
    table = leases.LeaseTable(create_policy())
    table.extend_leases([create_lease(1), create_lease(2)], 10)
    assert table.extend_leases([create_lease(1)], 20) == []
    assert not table.prune_leases(9, set)
    assert table.prune_leases(15, set)
    assert list(table.deadlines) == [create_lease(1)]


def test_expired_lease_keeps_its_connection_until_entry_is_removed():
    table, lease = leases.LeaseTable(create_policy()), create_lease(1, "db")
    table.extend_leases([lease], 10)
    table.prune_leases(11, lambda: {lease.address})
    assert (table.get_allow_rules(), table.get_allowed_tcp_endpoints()) == (
        set(),
        {(lease.address, 5432)},
    )
    assert table.reevaluate_leases(create_policy("db:5432")).get_allowed_tcp_endpoints() == {
        (lease.address, 5432)
    }
    assert (
        table.reevaluate_leases(create_policy("db:5432 !db")).get_allowed_tcp_endpoints() == set()
    )


def test_wildcard_flood_evicts_no_exact_name():
    table = leases.LeaseTable(create_policy())
    table.extend_leases([create_lease(0)], 10)
    table.extend_leases(
        [create_lease(n, f"n{n}.b.test") for n in range(leases.MAX_LEASE_COUNT)], 20
    )
    assert table.prune_leases(0, set)
    assert create_lease(0) in table.deadlines
    assert len(table.deadlines) < leases.MAX_LEASE_COUNT


def test_flood_of_names_for_one_address_resets_no_connection_to_another():
    table, lease, shared_address = (
        leases.LeaseTable(create_policy()),
        create_lease(1, "db"),
        create_lease(2).address,
    )
    table.extend_leases(
        [Lease(f"n{n}.b.test", shared_address) for n in range(leases.MAX_LEASE_COUNT)], 10
    )
    table.extend_leases([lease], 10)
    table.prune_leases(11, lambda: {shared_address, lease.address})
    assert (lease.address, 5432) in table.get_allowed_tcp_endpoints()
    assert len(table.expired_in_use) == leases.MAX_LEASE_COUNT


def test_no_value_can_add_a_line_to_a_rendered_file():
    with pytest.raises(ValueError, match="one line"):
        render_template(
            "firewall", "leases.j2", replace=False, allow_rules=[], divert_table="nat\nCOMMIT"
        )
