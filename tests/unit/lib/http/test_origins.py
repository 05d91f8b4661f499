import pytest
from hypothesis import given
from hypothesis import strategies as st

from clide.lib.http.origins import Origin, is_same_origin, is_trusted_host

TRUSTED_HOSTS = ("box.example",)


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        ("localhost", True),
        ("LocalHost:7681", True),
        ("127.0.0.1:7681", True),
        ("[::1]:7681", True),
        ("Box.Example", True),
        ("other.example", False),
        ("sub.box.example", False),
        ("localhost.other.example", False),
        ("127.0.0.1.other.example", False),
        ("other.example@localhost", False),
        ("localhost/path", False),
        ("localhost:port", False),
        ("localhost\n", False),
        ("[localhost]", False),
        ("", False),
    ],
)
def test_host_must_be_localhost_an_address_or_trusted(header: str, expected: bool) -> None:
    origin = Origin.from_url(f"http://{header}")
    assert (origin is not None and is_trusted_host(origin.host, TRUSTED_HOSTS)) == expected


@pytest.mark.parametrize(
    ("origin", "scheme", "host", "expected"),
    [
        ("http://localhost:7681", "http", "localhost:7681", True),
        ("http://localhost", "http", "localhost:80", True),
        ("https://[::1]", "https", "[::1]:443", True),
        ("http://localhost:3000", "http", "localhost:7681", False),
        ("http://localhost", "http", "localhost:7681", False),
        ("http://127.0.0.1:7681", "http", "localhost:7681", False),
        ("https://localhost:7681", "http", "localhost:7681", False),
        ("http://box.example", "https", "box.example", False),
        ("http://box.example", "http", "localhost", False),
        ("http://localhost:7681/", "http", "localhost:7681", False),
        ("null", "http", "localhost", False),
        ("", "http", "", False),
    ],
)
def test_origin_must_match_scheme_and_host(
    origin: str, scheme: str, host: str, expected: bool
) -> None:
    assert is_same_origin(origin, scheme, host, TRUSTED_HOSTS) == expected


def test_trusted_host_allows_tls_termination_by_proxy() -> None:
    assert is_same_origin("https://box.example", "http", "box.example", TRUSTED_HOSTS)
    assert is_same_origin("https://box.example:8443", "http", "box.example:8443", TRUSTED_HOSTS)
    assert not is_same_origin("https://box.example:8443", "http", "box.example", TRUSTED_HOSTS)


@given(st.text())
def test_origin_with_any_suffix_is_rejected(suffix: str) -> None:
    origin = f"http://localhost:7681{suffix}"
    assert is_same_origin(origin, "http", "localhost:7681", TRUSTED_HOSTS) == (suffix == "")
