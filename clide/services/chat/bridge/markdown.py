"""Quotes untrusted text as Markdown code, and splits Markdown into messages. No I/O."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from clide.services.chat.platform import COMMANDS
from clide.util.errors import escape_text

_CODE_BLOCK_OR_COMMAND = re.compile(
    rf"```.*?```|(?P<hint>`/)(?=(?:{'|'.join(COMMANDS)})[` ])", re.DOTALL
)

_FENCE_PATTERN = re.compile(r"[ \t]{0,12}(`{3,8})[ \t]?([^`\s]{0,20})[^`]{0,40}")


def format_inline_code(text: str, max_length: int = 80) -> str:
    escaped = escape_text(text[:max_length]).replace("`", "'").strip() or " "
    return f"`{escaped}{'…' * (len(text) > max_length)}`"


def escape_invisible_characters(text: str) -> str:
    """Escape invisible and bidirectional control characters."""
    return re.sub(r"[^\n\t]+", lambda match: escape_text(match[0]), text)


def format_code_block(text: str, language: str = "") -> str:
    # Not every platform supports longer fences, so consecutive backticks in `text` are separated.
    content = re.sub(
        r"`(?=`)", "`\N{ZERO WIDTH SPACE}", escape_invisible_characters(text).rstrip("\n")
    )
    return f"```{language}\n{content or ' '}\n```"


def apply_command_prefix(text: str, prefix: str) -> str:
    """Replace the slash of each `/command` outside code blocks with the platform's `prefix`."""
    return _CODE_BLOCK_OR_COMMAND.sub(
        lambda match: f"`{prefix}" if match["hint"] else match[0], text
    )


class _Fence(NamedTuple):
    backticks: str = ""
    language: str = ""


def count_utf16_units(text: str) -> int:
    """Platforms measure text length in UTF-16 code units."""
    return len(text.encode("utf-16-le", errors="replace")) // 2


def split_markdown(text: str, max_length: int) -> Iterator[str]:
    """Yield non-blank chunks of at most `max_length`, which must be at least 200.

    A code block that spans chunks is closed and reopened at each boundary.
    """
    return filter(str.strip, _generate_chunks(text.encode(errors="replace").decode(), max_length))


def _generate_chunks(text: str, max_length: int) -> Iterator[str]:
    fence, reopening_line, chunk, size, has_just_opened = _Fence(), "", "", 0, False
    for full_line in text.split("\n"):
        line, next_fence = full_line, _get_fence_after(full_line, fence)
        while (
            size + count_utf16_units(line[: max_length + 1]) + 1 + len(next_fence.backticks)
            > max_length
        ):
            if chunk == reopening_line or (has_just_opened and chunk.count("\n") == 1):
                prefix = _take_prefix(line, max_length - size - 1 - len(fence.backticks))
                chunk, line = f"{chunk}{prefix}\n", line[len(prefix) :]
                yield _close_fence(chunk, fence)
            elif has_just_opened:
                yield chunk[:-1].rpartition("\n")[0]
            else:
                yield _close_fence(chunk, fence)
            chunk = reopening_line = (
                f"{fence.backticks}{fence.language}\n" if fence.backticks else ""
            )
            size, has_just_opened = count_utf16_units(chunk), False
        chunk, size = f"{chunk}{line}\n", size + count_utf16_units(line) + 1
        fence, has_just_opened = next_fence, bool(next_fence.backticks and not fence.backticks)
    yield _close_fence(chunk, fence)


def _get_fence_after(line: str, fence: _Fence) -> _Fence:
    if not (match := _FENCE_PATTERN.fullmatch(line)):
        return fence
    if not fence.backticks:
        return _Fence(match[1], match[2])
    return _Fence() if line.strip() == match[1] and match[1] >= fence.backticks else fence


def _close_fence(chunk: str, fence: _Fence) -> str:
    return (chunk + fence.backticks).strip("\n")


def _take_prefix(line: str, max_units: int) -> str:
    prefix = (
        line[:max_units].encode("utf-16-le")[: 2 * max_units].decode("utf-16-le", errors="ignore")
    )
    space_index = prefix.rfind(" ")
    return prefix[: space_index + 1] if space_index > len(prefix) // 2 else prefix
