from ipaddress import ip_address

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clide.policy.allowlist import Policy
from clide.policy.entry import HTTPS
from clide.policy.reasons import MALFORMED, REMOVED
from clide.policy.syntax import parse_entry_list


def create_policy(text):
    return Policy(parse_entry_list(text).entries)


def list_open_ports(text, name, address):
    return sorted(
        o.port.number for o in create_policy(text).list_allow_rules(name, ip_address(address))
    )


@pytest.mark.parametrize(
    ("name", "allowed"),
    [
        ("a.example.com", True),
        ("A.b.EXAMPLE.com.", True),
        ("example.com", False),
        ("notexample.com", False),
        ("a.example.com.evil.test", False),
    ],
)
def test_wildcard_matches_at_a_label_boundary(name, allowed):
    assert create_policy("*.example.com").decide_lookup(name).allowed == allowed


@pytest.mark.parametrize("first", ["evil.test\0", "a b", "a\n", "", "-a", "a" * 64, "\u212a", "*"])
def test_malformed_name_is_denied_under_wildcard(first):
    assert create_policy("*.example.com").decide_lookup(f"{first}.example.com").reason == MALFORMED


# Few, similar labels, so that most pairs of name and entry nearly match.
labels = st.lists(st.sampled_from(["a", "b", "ab", "a-b"]), min_size=1, max_size=3)
entry_lists = st.lists(st.tuples(st.sampled_from(["", "!"]), st.sampled_from(["", "*."]), labels))


@settings(max_examples=300)
@given(entry_lists, labels, st.sampled_from([str, str.upper, "{}.".format]))
def test_name_is_allowed_when_an_entry_covers_it_and_no_removal_does(
    entries, query_labels, format_name
):
    text = " ".join(f"{sign}{star}{'.'.join(parts)}.test" for sign, star, parts in entries)
    parents = [query_labels[index:] for index in range(1, len(query_labels))]
    signs = {
        sign for sign, star, parts in entries if parts in (parents if star else [query_labels])
    }
    policy, name = create_policy(text), format_name(f"{'.'.join(query_labels)}.test")
    assert policy.decide_lookup(name).allowed == (signs == {""})
    assert policy.decide_web(name, ip_address("198.18.0.1"), HTTPS).allowed == (signs == {""})


@given(st.permutations(["a.b.test", "*.b.test", "a.b.test:22", "10.0.0.0/8", "!a.b.test"]))
def test_removal_takes_precedence_in_any_order(entry_texts):
    policy = create_policy(" ".join(entry_texts))
    assert policy.decide_lookup("a.b.test").reason == REMOVED
    assert not policy.decide_web("a.b.test", ip_address("10.0.0.1"), HTTPS).allowed
    assert policy.decide_lookup("c.b.test").allowed


def test_port_removal_keeps_other_ports_open():
    assert list_open_ports("a.test a.test:22 !a.test:80", "a.test", "198.18.0.1") == [22, 443]


@pytest.mark.parametrize(
    ("address", "by_name", "by_wildcard"),
    [
        ("198.18.0.1", True, True),
        ("2001:db8::1", True, True),
        ("64:ff9b::198.18.0.1", True, True),
        ("10.1.2.3", True, False),
        ("100.64.0.1", True, False),
        ("172.31.0.1", True, False),
        ("192.168.0.1", True, False),
        ("fd00::1", True, False),
        ("64:ff9b::10.1.2.3", True, False),
        ("127.0.0.11", False, False),
        ("0.0.0.0", False, False),
        ("169.254.169.254", False, False),
        ("64:ff9b::169.254.169.254", False, False),
        ("168.63.129.16", False, False),
        ("fd00:ec2::254", False, False),
        ("224.0.0.1", False, False),
        ("255.255.255.255", False, False),
        ("::", False, False),
        ("::1", False, False),
        ("::ffff:198.18.0.1", False, False),
        ("fe80::1", False, False),
    ],
)
def test_address_scope_limits_exact_and_wildcard_entries(address, by_name, by_wildcard):
    assert bool(list_open_ports("a.b.test", "a.b.test", address)) == by_name
    assert bool(list_open_ports("*.b.test", "a.b.test", address)) == by_wildcard


def test_wildcard_reaches_a_private_range_only_where_that_is_listed():
    assert list_open_ports("*.b.test 10.0.0.0/8", "a.b.test", "10.1.2.3") == [80, 443]
    assert list_open_ports("*.b.test 10.0.0.0/8:443", "a.b.test", "10.1.2.3") == [443]
    assert list_open_ports("*.b.test 10.0.0.0/8:22", "a.b.test", "10.1.2.3") == []


def test_policy_round_trips_through_json():
    policy = create_policy("a.test !*.b.test https://c.test:8443 d:1/udp [fd00::/64]:22 10.0.0.5")
    assert Policy.from_json(policy.to_json()).entries == policy.entries


RANGES = "10.1.2.3:22 !10.1.2.0/31 10.0.0.0/8 10.1.2.3 10.1.2.0/30 ::a01:203 fd00::/8 a.test"


@pytest.mark.parametrize("base_address", ["10.1.2.0", "10.255.255.254", "::a01:200", "fdff::"])
def test_find_entries_returns_ranges_containing_address_in_order(base_address):
    ranges_policy = create_policy(RANGES)
    for address in (ip_address(base_address) + step for step in range(-1, 6)):
        expected = [entry for entry in ranges_policy.address_entries if address in entry.host]
        assert ranges_policy.find_entries(address) == expected
