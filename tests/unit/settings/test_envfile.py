import pytest

from clide.settings.envfile import MAX_FILE_BYTES, parse_env_file
from clide.util.errors import InvalidSettingsError


@pytest.mark.parametrize(
    "content",
    [
        b"A=one\nB=two three\n",
        b"\xef\xbb\xbfA=one\r\nB=two three\r\n",
        b"A=one\rB=two three",
        b"# note\n\nexport A = 'one'  # why\n  B=\"two three\"",
        b"A=\nA=one\nB=two three # why\nA=one",
    ],
)
def test_bom_line_endings_and_comments_do_not_change_values(content):
    assert parse_env_file(content) == {"A": "one", "B": "two three"}


@pytest.mark.parametrize("quote", ["", "'", '"'])
@pytest.mark.parametrize("secret", ["pa$word", "${HOME}x", "a#b", "#ab", "a=b", "pässword"])
def test_secret_is_read_verbatim(quote, secret):
    assert parse_env_file(f"TTYD_PASS={quote}{secret}{quote}".encode()) == {"TTYD_PASS": secret}


def test_comment_after_an_empty_value_is_not_the_value():
    assert parse_env_file(b"TTYD_PASS=   # choose a long one\n") == {"TTYD_PASS": ""}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"HOSTS=a.test\n!github.com\n", "line 2: .*continues HOSTS"),
        (b"HOSTS=a.test\n\n\nb.test:22, c.test\n", "line 4: .*continues HOSTS"),
        (b"TTYD_PASS='hunter2\n", "line 1: the quotes of TTYD_PASS"),
        (b"TTYD_PASS=hunter2 #3\n", "single quotes"),
        (b'TTYD_PASS="hunter2\\n"\n', "backslash"),
        (b"GH_TOKEN=hunter2\nGH_TOKEN=other\n", "line 2: GH_TOKEN is already set on line 1"),
        (b"hunter2\n", "line 1: this is not NAME=value"),
        ("A=hunter2".encode("utf-16"), "UTF-8"),
        ("A=hunter2".encode("utf-16-le"), "UTF-8"),
        (b"#" * (MAX_FILE_BYTES + 1), "larger"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_ambiguous_file_error_omits_value(content, message):
    with pytest.raises(InvalidSettingsError, match=message) as exc_info:
        parse_env_file(content)
    assert "hunter2" not in str(exc_info.value)
