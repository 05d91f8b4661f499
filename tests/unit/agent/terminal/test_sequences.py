"""Output is split only between sequences, and only queries are removed from it."""

import pytest

from clide.agent.terminal import sequences

QUERIES = [
    *(b"\x1b[c", b"\x1b[0c", b"\x1b[>c", b"\x1b[=0c", b"\x1b[5n", b"\x1b[6n", b"\x1b[?6n"),
    *(b"\x1b[?996n", b"\x1b[?2026$p", b"\x1b[4$p", b"\x1b[>q", b"\x1b[>0q", b"\x1b[?u"),
    *(
        b"\x1b[14t",
        b"\x1b[14;2t",
        b"\x1b[18t",
        b"\x1b[21t",
        b"\x1bP$qm\x1b\\",
        b"\x1bP+q544e\x1b\\",
    ),
    *(b"\x1b]11;?\x07", b"\x1b]10;?\x1b\\", b"\x1b]4;1;?;2;?\x07", b"\x1b]52;c;?\x07"),
]
COMMANDS = [
    *(b"\x1bc", b"\x1b[2 q", b"\x1b[22;0;0t", b"\x1b[>1u", b"\x1b[u", b"\x1b[!p", b"\x1b[?1049h"),
    *(b"\x1b[38:2::1:2:3m", b"\x1b(0", b"\x1b]52;c;YQ==\x07", b"\x1b]11;#000\x1b\\"),
    *(b"\x1b]8;;https://a.test/;?b\x1b\\", "é".encode(), "€".encode(), "🔑".encode()),
]


@pytest.mark.parametrize("sequence", QUERIES + COMMANDS)
def test_split_at_any_byte_retains_the_whole_sequence(sequence):
    for length in range(1, len(sequence)):
        prefix = sequence[:length]
        assert sequences.split_incomplete_suffix(b"\x1b[ma" + prefix) == (b"\x1b[ma", prefix)
    assert sequences.split_incomplete_suffix(b"a" + sequence) == (b"a" + sequence, b"")


def test_unterminated_string_is_retained_only_up_to_the_limit():
    output = b"\x1b]" + b"a" * sequences.MAX_INCOMPLETE_BYTES
    assert sequences.split_incomplete_suffix(output) == (output, b"")


@pytest.mark.parametrize("query", QUERIES)
def test_query_is_removed(query):
    assert not sequences.is_styled_text(query)
    assert sequences.remove_queries(b"a" + query + b"b") == b"ab"


@pytest.mark.parametrize(
    ("foreground", "expected_output", "expected_prefix"),
    [
        ("#f80", b"ab", b"\x1b]10;rgb:ffff/8888/0000\x07"),
        (None, b"a\x1b]10;?\x07b", b""),
    ],
)
def test_known_colors_are_answered(foreground, expected_output, expected_prefix):
    output = b"a\x1b]10;?\x07\x1b]11;?\x1b\\b"
    assert sequences.answer_color_queries(output, foreground, "#12ab34") == (
        expected_output,
        expected_prefix + b"\x1b]11;rgb:1212/abab/3434\x1b\\",
    )


@pytest.mark.parametrize("command", COMMANDS)
def test_command_is_kept(command):
    assert sequences.remove_queries(command) == command


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        (b"\x1b[?1004;25;2004h", {b"1004", b"2004"}),
        (b"\x1b[?1004;2004h\x1b[?2004l", {b"1004"}),
        (b"\x1b[?2004h\x1bc", set()),
        (b"\x1b[?20040h", set()),
    ],
)
def test_modes_are_tracked(output, expected):
    modes = set()
    sequences.update_modes(modes, output)
    assert modes == expected


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (b"a", True),
        (b"\x1b", True),
        (b"\x1b[A", True),
        (b"\x1b[Ia", True),
        (b"\x1b[I", False),
        (b"\x1b[<64;1;1M\x1b[<0;1;1m", False),
    ],
)
def test_mouse_and_focus_reports_are_not_typed_input(data, expected):
    assert sequences.is_typed_input(data) is expected
