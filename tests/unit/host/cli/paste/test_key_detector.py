import pytest

from clide.host.cli.paste.key_detector import KeyDetector, is_paste_key

CTRL_V_ENCODINGS = [
    b"\x16",
    b"\x1b[118;5u",
    b"\x1b[118;133:1u",
    b"\x1b[1084::118;5u",
    b"\x1b[27;5;118~",
]


def count_paste_keys(chunks, interval_seconds=0.1):
    detector = KeyDetector()
    return sum(
        detector.record_chunk(chunk, index * interval_seconds) and is_paste_key(chunk)
        for index, chunk in enumerate(chunks)
    )


@pytest.mark.parametrize("key", CTRL_V_ENCODINGS)
def test_ctrl_v_is_detected_after_text_and_complete_replies(key):
    assert count_paste_keys([key, b"a", b"\x1b]11;rgb:0/0/0\x1b\\", b"\x1b[?1;2c", key]) == 2


@pytest.mark.parametrize(
    "chunk",
    [b"v", b"\x1bv", b"\x1b[118;5:3u", b"\x1b[118;6u", b"\x1b[107::118;5u", b"\x1b[?118;5u"],
)
def test_other_key_or_release_is_no_paste_key(chunk):
    assert count_paste_keys([chunk]) == 0


@pytest.mark.parametrize("key", CTRL_V_ENCODINGS)
@pytest.mark.parametrize(
    ("start", "end"),
    [
        (b"\x1b]l", b"\x1b\\"),
        (b"\x1b]52;c;", b"\x07"),
        (b"\x1bP0$r", b"\x1b\\"),
        (b"\x1b_G", b"\x1b\\"),
        (b"\x1b[200~", b"\x1b[201~"),
        (b"\x1b[M", b"!!"),
    ],
)
def test_key_inside_a_reply_or_paste_is_ignored_however_it_is_split(start, key, end):
    assert count_paste_keys([start + key + end]) == 0
    for index in range(1, len(start)):
        assert count_paste_keys([start[:index], start[index:], key, end]) == 0
    # The echoed text ends the reply early.
    assert count_paste_keys([start + end, key, end], interval_seconds=0.001) == 0


def test_control_string_without_terminator_expires():
    assert count_paste_keys([b"\x1b]", b"\x16"], interval_seconds=3) == 1


def test_esc_key_and_a_later_letter_start_no_control_string():
    assert count_paste_keys([b"\x1b", b"P", b"\x16"], interval_seconds=0.3) == 1
