import pytest

from clide.services.portal.panel.dismissals import HIDE_SECONDS, DismissalStore


def test_dismissed_row_is_hidden_until_seen_a_day_later(tmp_path):
    DismissalStore(tmp_path / "file").add_dismissal("row", 1000)
    reopened = DismissalStore(tmp_path / "file")
    assert reopened.is_hidden("row", last_seen=999 + HIDE_SECONDS)
    assert not reopened.is_hidden("row", last_seen=1000 + HIDE_SECONDS)
    assert not reopened.is_hidden("other", last_seen=0)


@pytest.mark.parametrize("text", ["", "[]", '{"version": 2, "times": [["row", 1]]}'])
def test_corrupt_or_newer_file_hides_nothing(tmp_path, text):
    (tmp_path / "file").write_text(text)
    assert not DismissalStore(tmp_path / "file").is_hidden("row", last_seen=0)
