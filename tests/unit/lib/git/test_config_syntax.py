import re
import subprocess

from hypothesis import given, settings
from hypothesis import strategies as st

from clide.lib.git.config_syntax import (
    UNPARSED_KEY,
    Setting,
    append_settings,
    parse_config,
    remove_settings,
)

TOKENS = [
    *("[a]", "[A.b]", '[a "B\\"\\c"]', '[a\t"x.y"]', '[ "s"]', "[", "]", "k", "K-1", "k=", "k = v"),
    *("\n", "\n", "\nk=", "\r\n", "\r", " ", '"', '" x;"', "\\", "\\\n", "\\n", "\\t", "#", ";"),
    *("=", "é", "\v", "\ufeff"),
]
config_texts = st.lists(st.sampled_from(TOKENS), max_size=10).map("".join)


def parse_with_git(text):
    result = subprocess.run(
        ["git", "config", "--file=-", "--null", "--list"],
        input=text.encode(),
        capture_output=True,
        check=False,
        cwd="/",
    )
    records = (record.partition("\n") for record in result.stdout.decode().split("\0")[:-1])
    parsed = [Setting(key, value if has_value else None) for key, has_value, value in records]
    return parsed, result.returncode == 0


def parse_settings(text):
    return [span.setting for span in parse_config(text)]


def normalize_whitespace(parsed):
    """Before 2.45, git converted other whitespace within a value to spaces."""
    return [(key, value and re.sub("[\r\t]", " ", value)) for key, value in parsed]


@settings(max_examples=600)
@given(st.sampled_from(["", "[s]\n", "[s]k="]), config_texts)
def test_parse_config_matches_git(prefix, text):
    expected, is_valid = parse_with_git(prefix + text)
    parsed = parse_settings(prefix + text)
    assert normalize_whitespace(s for s in parsed if s.key != UNPARSED_KEY) == normalize_whitespace(
        expected
    )
    assert all(setting.key != UNPARSED_KEY for setting in parsed) == is_valid


@settings(max_examples=500)
@given(config_texts, config_texts)
def test_removing_and_appending_a_setting_preserves_other_settings(first_value, second_value):
    text = f"[s]k={first_value}\n[t]k={second_value}"
    parsed = parse_settings(text)
    for removed in parsed:
        remaining = [setting for setting in parsed if setting != removed]
        assert parse_settings(remaining_text := remove_settings(text, {removed})) == remaining
        if all(setting.key != UNPARSED_KEY for setting in parsed):
            assert parse_settings(append_settings(remaining_text, [removed])) == [
                *remaining,
                removed,
            ]
