import re

from hypothesis import given
from hypothesis import strategies as st

from clide.services.chat.bridge.markdown import (
    count_utf16_units,
    format_code_block,
    format_inline_code,
    split_markdown,
)

repeated_texts = st.builds(
    str.__mul__, st.text("ab 😀é", max_size=5), st.sampled_from([1, 7, 39, 99])
)
line_lists = st.lists(
    repeated_texts | st.sampled_from(["```", "```python", "````", "  ```sh"]), max_size=25
)


def parse_code_blocks(text):
    """Return each visible character with its enclosing fence, and the fence left open."""
    characters, open_fence = [], None
    for line in text.split("\n"):
        fence = re.fullmatch(r" *(`+)(\w*)", line)
        if fence and not open_fence:
            open_fence = fence.groups()
        elif fence and not fence[2] and fence[1] >= open_fence[0]:
            open_fence = None
        else:
            characters += [(character, open_fence) for character in line if character != " "]
    return characters, open_fence


@given(line_lists, st.integers(200, 260))
def test_split_markdown_respects_limit_and_preserves_code_blocks(lines, limit):
    chunks = list(split_markdown("\n".join(lines), limit))
    assert all(chunk.strip() and count_utf16_units(chunk) <= limit for chunk in chunks)
    assert not any(parse_code_blocks(chunk)[1] for chunk in chunks)
    assert [
        character for chunk in chunks for character in parse_code_blocks(chunk)[0]
    ] == parse_code_blocks("\n".join(lines))[0]


@given(st.lists(st.text() | st.sampled_from(["\n", "```", "`" * 300, "\ud800", "😀" * 99])))
def test_split_markdown_yields_encodable_chunks_for_any_text(fragments):
    assert all(
        len(chunk.encode("utf-16-le")) <= 400 for chunk in split_markdown("".join(fragments), 200)
    )


def test_split_markdown_breaks_at_whitespace_without_empty_blocks():
    assert list(split_markdown("a" * 185 + "\n```py\ncode goes here\n```", 200)) == [
        "a" * 185,
        "```py\ncode goes here\n```",
    ]
    assert {word for chunk in split_markdown("word " * 99, 203) for word in chunk.split()} == {
        "word"
    }


@given(st.text("`\n\u202e\x1b*a"))
def test_untrusted_text_cannot_escape_code_formatting(text):
    assert re.fullmatch(r"`[^`\n\u202e\x1b]+`", format_inline_code(text))
    assert not re.search("``|\u202e|\x1b", format_code_block(text)[3:-3])
