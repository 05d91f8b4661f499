"""Renders Markdown as a message with no mentions, link previews or tappable commands."""

import re
from typing import Any

from aiogram import types

from clide.services.chat.bridge.markdown import count_utf16_units
from clide.services.chat.platform import COMMANDS

# Telegram ignores entities after the hundredth, and unmarked code could trigger a mention.
_MAX_ENTITY_COUNT = 90
_NO_PREVIEW = types.LinkPreviewOptions(is_disabled=True)
_MARKUP_PATTERN = re.compile(
    r"^```(?P<language>[\w+#-]*)\n(?P<pre>.+?)\n```$|`(?P<code>[^`\n]+)`|\*\*(?P<bold>[^*`\n]+)\*\*",
    re.DOTALL | re.MULTILINE,
)
_MENTION_PATTERN = re.compile(r"(?<![A-Za-z0-9])@(?=[A-Za-z0-9_]|$)")
_COMMAND_PATTERN = re.compile(rf"(?<![\w/])/(?=(?:{'|'.join(COMMANDS)})\b(?!/))", re.IGNORECASE)


def build_message(markdown: str) -> dict[str, Any]:
    """Return text and entities, which unlike Telegram's own markup can never fail to parse."""
    text, entities, end = "", list[types.MessageEntity](), 0
    for match, _ in zip(_MARKUP_PATTERN.finditer(markdown), range(_MAX_ENTITY_COUNT), strict=False):
        text += _escape_mentions_and_commands(markdown[end : match.start()])
        kind, end = match.lastgroup or "", match.end()
        entity_text = _escape_mentions_and_commands(match[kind]) if kind == "bold" else match[kind]
        language = match["language"] or None
        entities.append(
            types.MessageEntity(
                type=kind,
                offset=count_utf16_units(text),
                length=count_utf16_units(entity_text),
                language=language,
            )
        )
        text += entity_text
    text += _escape_mentions_and_commands(markdown[end:])
    return {"text": text, "entities": entities, "link_preview_options": _NO_PREVIEW}


def _escape_mentions_and_commands(text: str) -> str:
    return _COMMAND_PATTERN.sub(
        "\N{DIVISION SLASH}", _MENTION_PATTERN.sub("\N{FULLWIDTH COMMERCIAL AT}", text)
    )
