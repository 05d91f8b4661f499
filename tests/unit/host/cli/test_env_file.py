import os

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from clide.host.cli import env_file
from clide.settings import envfile
from clide.util.errors import ClideError, InvalidInputError


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (b"", b"A='new'\n"),
        (b"B=1", b"B=1\nA='new'\n"),
        (b"A=\nB=1\n", b"A='new'\nB=1\n"),
        (b"# why\n\n#A=\nB=1\n", b"# why\n\nA='new'\nB=1\n"),
        (b"#A=an example\n", b"#A=an example\nA='new'\n"),
        (b"#A=\nA=old\n", b"#A=\nA='new'\n"),
        (b"export A = old value  # why\n", b"export A ='new'  # why\n"),
        (b"A=  # what goes here\n", b"A='new'  # what goes here\n"),
        (b"A='x # y' # why\n", b"A='new' # why\n"),
        (b'A="one\ntwo"\nB=1\n', b"A='new'\nB=1\n"),
        (b"A=old\nA=old\n", b"A='new'\nA='new'\n"),
        (b"A=\nA=old\n", b"A=\nA='new'\n"),
        (b"AA=1\n", b"AA=1\nA='new'\n"),
        (b"B='x\nA=inside\n#A=\n'\n", b"B='x\nA=inside\n#A=\n'\nA='new'\n"),
        (b"\xef\xbb\xbfA=old\r\nB=1\r\n", b"\xef\xbb\xbfA='new'\r\nB=1\r\n"),
        (b"B=1\r\n", b"B=1\r\nA='new'\r\n"),
        (b"A=new # as typed\n", b"A=new # as typed\n"),
    ],
)
def test_set_values_preserves_other_bytes(before, after):
    assert env_file.set_values(before, {"A": "new"}) == after


@given(st.text(), st.sampled_from([b"", b"#A=\n", b"A=old # why\r\n", b'A="x\ny"\n']))
def test_value_round_trips_or_is_rejected(value, line):
    try:
        content = env_file.set_values(b"B=1\n" + line + b"C='2'", {"A": value})
    except ClideError:
        assume(False)
    assert {"A": ""} | envfile.parse_env_file(content) == {"A": value, "B": "1", "C": "2"}


@pytest.mark.parametrize("value", ["a\nb", "a\\b", "it's $5", 'it\'s "so"', "\udcff"])
def test_ambiguous_value_is_rejected_with_one_line_error(value):
    with pytest.raises(InvalidInputError, match=r"\APROJECT_DIR: [^\n]*\Z"):
        env_file.quote_value("PROJECT_DIR", value)


def test_shell_overrides_only_compose_settings(open_checkout, monkeypatch):
    monkeypatch.setenv("TTYD_PORT", "127.0.0.1:2")
    monkeypatch.setenv("TTYD_USER", "shell")
    values = env_file.get_effective_values(b"TTYD_PORT=127.0.0.1:1\nTTYD_USER=file\n", os.environ)
    assert values == {"TTYD_PORT": "127.0.0.1:2", "TTYD_USER": "file"}
