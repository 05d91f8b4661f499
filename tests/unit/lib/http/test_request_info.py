import base64
from collections.abc import Mapping
from ipaddress import ip_network

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clide.lib.http.request_info import (
    UNKNOWN_CLIENT,
    Credentials,
    RequestInfo,
    get_client_and_scheme,
)

PROXIES = [ip_network("10.8.0.0/24"), ip_network("fd00::5")]


def resolve_direct_client(peer: str, hops: str, scheme: str) -> tuple[str, str]:
    headers = [(b"x-forwarded-for", hops.encode()), (b"x-forwarded-proto", scheme.encode())]
    headers.append((b"x-received-forwarded-for", b"198.51.100.66"))
    return get_client_and_scheme(
        {"server": ("", 7681), "client": (peer, 1), "headers": headers}, PROXIES
    )


def resolve_caddy_client(peer: str, hops: str, scheme: str) -> tuple[str, str]:
    headers = [
        (b"x-forwarded-for", peer.encode()),
        (b"x-forwarded-proto", b"http"),
        (b"x-received-forwarded-for", hops.encode()),
        (b"x-received-forwarded-proto", scheme.encode()),
    ]
    return get_client_and_scheme(
        {"server": ("", None), "client": None, "headers": headers}, PROXIES
    )


@pytest.mark.parametrize(
    ("peer", "hops", "scheme", "expected"),
    [
        ("10.8.0.1", "198.51.100.9", "https", ("198.51.100.9", "https")),
        ("::ffff:10.8.0.1", "198.51.100.9:4000", "http", ("198.51.100.9", "http")),
        ("fd00::5", "[2001:db8::1]:4000", "", ("2001:db8::1", "http")),
        ("10.8.0.1", "198.51.100.66, 198.51.100.9, 10.8.0.2", "", ("198.51.100.9", "http")),
        ("10.8.0.1", "10.8.0.2, 198.51.100.9", "", ("198.51.100.9", "http")),
        ("10.8.0.1", "198.51.100.66, junk", "", ("unknown", "http")),
        ("10.8.0.1", "", "https", ("10.8.0.1", "https")),
        ("10.8.0.1", "198.51.100.9", "wss", ("198.51.100.9", "https")),
        ("10.8.0.1", "198.51.100.9", "ws", ("198.51.100.9", "http")),
        ("10.8.1.1", "198.51.100.9", "https", ("10.8.1.1", "http")),
        ("127.0.0.1", "198.51.100.9", "https", ("127.0.0.1", "http")),
        ("::1", "10.8.0.1", "https", ("::1", "http")),
    ],
)
def test_forwarded_headers_are_trusted_only_from_listed_proxies(
    peer: str, hops: str, scheme: str, expected: tuple[str, str]
) -> None:
    assert (
        resolve_direct_client(peer, hops, scheme)
        == resolve_caddy_client(peer, hops, scheme)
        == expected
    )


UNIX = {"server": ("/run/portal.sock", None), "client": None}
TCP = {"server": ("198.51.100.1", 7681), "client": ("198.51.100.2", 40000)}
FORWARDED = {"x-forwarded-for": "198.51.100.8, 198.51.100.9", "x-forwarded-proto": "https"}


def build_request(listener: Mapping[str, object], headers: dict[str, str]) -> RequestInfo:
    raw = [(name.encode(), value.encode("latin-1")) for name, value in headers.items()]
    return RequestInfo.from_scope({"type": "http", "path": "/", "headers": raw, **listener})


def test_last_forwarded_address_is_trusted_on_unix_socket() -> None:
    request = build_request(UNIX, FORWARDED)
    assert (request.client, request.scheme) == ("198.51.100.9", "https")


def test_forwarded_headers_are_ignored_on_tcp() -> None:
    request = build_request(TCP, FORWARDED)
    assert (request.client, request.scheme) == ("198.51.100.2", "http")


def test_disconnected_tcp_peer_is_unknown_client() -> None:
    assert build_request({**TCP, "client": None}, FORWARDED).client == UNKNOWN_CLIENT


@pytest.mark.parametrize(
    ("address", "network"),
    [
        ("198.51.100.7", "198.51.100.7"),
        ("::ffff:198.51.100.7", "198.51.100.7"),
        ("2001:db8:0:1:a:b:c:d", "2001:db8:0:1::/64"),
        ("fe80::1%eth0", "fe80::/64"),
        ("<script>", UNKNOWN_CLIENT),
    ],
)
def test_client_is_an_ipv4_address_or_an_ipv6_64(address: str, network: str) -> None:
    assert build_request(UNIX, {"x-forwarded-for": address}).client_network == network


@given(st.text())
def test_password_may_contain_any_character(password: str) -> None:
    header = "basic " + base64.b64encode(f"ann:{password}".encode()).decode()
    assert build_request(TCP, {"authorization": header}).credentials == Credentials("ann", password)


@pytest.mark.parametrize("header", ["", "Basic", "Basic !", "Basic é", "Basic YQ==", "Bearer YTpi"])
def test_malformed_authorization_is_no_credentials(header: str) -> None:
    assert build_request(TCP, {"authorization": header}).credentials is None


def test_get_cookie_values_returns_duplicates() -> None:
    assert build_request(TCP, {"cookie": "a=1; junk; ab=2; a=3"}).get_cookie_values("a") == [
        "1",
        "3",
    ]
