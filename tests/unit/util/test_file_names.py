import re

import pytest
from hypothesis import given, strategies

from clide.util.file_names import sanitize_file_name


@pytest.mark.parametrize("name", ["हिन्दी.pdf", "தமிழ்.txt", "ที่นี่.png", "كِتَاب.md", "\u1eb9\u0300"])
def test_combining_marks_are_kept(name):
    assert "".join(sanitize_file_name(name)) == name


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("Vie\u0323\u0302t \u1112\u1161\u11ab \u304b\u3099.txt", "Việt_한_が.txt"),
        ("\u0301a;\u0301b-\u0301.txt", "a_b.txt"),
        ("a\ufe0f\U000e0100\u200db\u2764\ufe0f.txt", "ab.txt"),
        ("a" + "कि" * 30, "a" + "कि" * 24),
        ("a" + "\u0332" * 300, "file"),
    ],
)
def test_name_is_composed_and_has_no_stray_marks(name, expected):
    assert "".join(sanitize_file_name(name)) == expected


@given(strategies.text(max_size=300))
def test_any_name_needs_no_shell_quoting(name):
    result = "".join(sanitize_file_name(name))
    assert re.fullmatch(r"\w([\w.-]|[^\x00-\x7f\s])*", result)
    assert result.isprintable()
    assert len(result.encode()) < 240
