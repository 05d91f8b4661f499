import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clide.policy.syntax import MAX_ENTRY_COUNT, parse_entry_list
from clide.util.errors import ClideError, InvalidInputError


def normalize_entries(text):
    return [str(entry) for entry in parse_entry_list(text).entries]


@pytest.mark.parametrize(
    ("user_input", "expected"),
    [
        ("Docs.Python.ORG.", "docs.python.org"),
        ("https://docs.python.org/", "docs.python.org"),
        ("docs.python.org/", "docs.python.org"),
        ("https://docs.python.org/3/library?q=1", "docs.python.org"),
        ("Bücher.example", "xn--bcher-kva.example"),
        ("*.Example.co.uk", "*.example.co.uk"),
        ("my_db:5432", "my_db:5432"),
        ("db:5432/TCP", "db:5432"),
        ("stats:8125/udp", "stats:8125/udp"),
        ("https://git.corp.example:8443/", "https://git.corp.example:8443"),
        ("https://example.com:443", "example.com:443"),
        ("http://10.0.0.5:8080", "10.0.0.5:8080"),
        ("https://10.0.0.5", "10.0.0.5:443"),
        ("10.8.0.0/24:5432", "10.8.0.0/24:5432"),
        ("[FD00:0::5]:5432", "[fd00::5]:5432"),
        ("fd00::/8", "fd00::/8"),
        ("!github.com", "!github.com"),
        ("!*.com", "!*.com"),
        ("!0.0.0.0/0", "!0.0.0.0/0"),
    ],
)
def test_entry_parses_to_canonical_form(user_input, expected):
    assert normalize_entries(user_input) == [expected]


def test_any_separator_and_comments_give_the_same_list():
    text = ",a.test,, b.test\tc.test # old.test\r\n# older.test\n d.test,\u00a0e.test,"
    assert normalize_entries(text) == ["a.test", "b.test", "c.test", "d.test", "e.test"]


@pytest.mark.parametrize(
    ("user_input", "expected_message"),
    [
        ("*", "every site"),
        ("*.com", "every .com site"),
        ("*.co.uk", "every .co.uk site"),
        ("a.*.example.com", "not a host name"),
        ("*example.com", "not a host name"),
        ("a.test;b.test", "not a host name"),
        ("a.test\0.b.test", "not a host name"),
        ("0x7f.1", "not a host name"),
        ("!", "not a host"),
        ("example.com/docs", "has a path"),
        ("010.0.0.1", "not an address"),
        ("8080", "not an address"),
        ("[fe80::1%eth0]:22", "not an address"),
        ("10.8.0.0/2", "neither an address nor a range"),
        ("0.0.0.0/0", "much of the internet"),
        ("::/0", "much of the internet"),
        ("[::ffff:10.0.0.5]:22", "Write 10.0.0.5"),
        ("localhost:5432", "host.docker.internal"),
        ("127.0.0.1:5432", "host.docker.internal"),
        ("db:0", "no valid port"),
        ("db:65536", "no valid port"),
        ("db:5000-6000", "no valid port"),
        ("db:", "no valid port"),
        ("10.0.0.53:53/udp", "DNS server"),
        ("https://example.com:80", "mixes up"),
        ("git@github.com:me/repo.git", "github.com:22"),
    ],
)
def test_invalid_entry_error_names_position_and_fix(user_input, expected_message):
    with pytest.raises(
        ClideError, match=rf"^CLIDE_ALLOWED_HOSTS, entry 2: .*{re.escape(expected_message)}"
    ):
        parse_entry_list(f"ok.test {user_input}")


@pytest.mark.parametrize(
    "user_input",
    [
        "postgres://me:hunter2@db/app",
        "https://hunter2@a.test",
        "me:hunter2@db",
        "ftp://a?k=hunter2",
    ],
)
def test_error_omits_pasted_secret(user_input):
    with pytest.raises(InvalidInputError) as exc_info:
        parse_entry_list(user_input)
    assert "hunter2" not in str(exc_info.value)


@pytest.mark.parametrize(
    "text", ["a.test, #old.test, !github.com", "https://a.test/?in=b.test,c.test"]
)
def test_ambiguous_list_is_rejected(text):
    with pytest.raises(InvalidInputError, match=r"comment runs over|comma in a URL"):
        parse_entry_list(text)
    assert normalize_entries("a.test # !b.test") == ["a.test"]


def test_url_with_path_produces_whole_host_note():
    assert "opens all of a.test" in parse_entry_list("https://a.test/docs").notes[0]
    assert parse_entry_list("https://a.test/").notes == []


def test_list_over_max_entry_count_is_rejected():
    assert len(normalize_entries("a.test " * MAX_ENTRY_COUNT)) == MAX_ENTRY_COUNT
    with pytest.raises(InvalidInputError, match="limit"):
        parse_entry_list("a.test " * (MAX_ENTRY_COUNT + 1))


FRAGMENTS = "! *. a b.test ü 10.0.0.0 /8 fd00:: [ ] : :443 :8443 /udp https://"
FRAGMENTS += " / . % \" ' \\ \0 $ { GET: @ * ?"
almost_valid_entries = st.lists(st.sampled_from(FRAGMENTS.split(" ")), max_size=6).map("".join)


@given(st.one_of(st.text(), almost_valid_entries))
def test_any_text_gives_one_line_error_or_safe_round_trip_entries(text):
    try:
        entries = parse_entry_list(text).entries
    except ClideError as error:
        assert str(error).isprintable()  # noqa: PT017
        return
    for entry in entries:
        assert re.fullmatch(r"[!-~]+", str(entry))
        assert not set(str(entry)) & set("\"'\\#${}")
        assert parse_entry_list(str(entry)).entries == [entry]
