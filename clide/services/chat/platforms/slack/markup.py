"""Decodes Slack's markup, and renders Markdown as blocks that Slack does not parse."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from clide.services.chat.platform import Button

Json = dict[str, Any]

# Each span adds to the size of the blocks, which Slack limits.
_MAX_STYLED_SPAN_COUNT = 50
_MAX_LABEL_LENGTH = 75
_MAX_NOTIFICATION_LENGTH = 150
_CODE_BLOCK_PATTERN = re.compile(
    r"^ *(`{3,})[^`\n]*\n(.*?)(?:^ *\1`* *$|\Z)", re.DOTALL | re.MULTILINE
)
_STYLE_PATTERN = re.compile(
    r"`(?P<code>[^`\n]+)`"
    r"|\[(?P<label>[^][\n]+)\]\((?P<target>https?://[^\s()]+)\)"
    r"|(?P<url>https?://[^\s<>`*]*[^\s<>`*.,;:!?)])"
    r"|^\#{1,6} +(?P<heading>.+)"
    r"|(?<![\w*/])\*\*(?P<bold>[^\s*][^*\n]*)(?<![\s/])\*\*"
    r"|(?<![\w*/])\*(?P<italic>\w[^*`\n]*)(?<![\s/])\*(?![\w*])"
    r"|~~(?P<strike>[^~\n]+)~~",
    re.MULTILINE,
)
# Slack always parses notification text, and an edit has no option to disable previews.
_HOMOGLYPHS = str.maketrans(
    {
        "<": "\N{FULLWIDTH LESS-THAN SIGN}",
        ">": "\N{FULLWIDTH GREATER-THAN SIGN}",
        "&": "\N{FULLWIDTH AMPERSAND}",
        "@": "\N{FULLWIDTH COMMERCIAL AT}",
        ".": "\N{ONE DOT LEADER}",
        "/": "\N{DIVISION SLASH}",
    }
)
_BUTTON_STYLES = {"yes": {"style": "primary"}, "no": {"style": "danger"}, "plain": {}}


def decode_markup(text: str) -> str:
    """A user or channel stays `<@ID>` or `<#ID>`, since only the ID is reliable."""
    text = re.sub(r"<([^<>|]+)(?:\|([^<>]*))?>", lambda match: _decode_link(*match.groups()), text)
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


def build_message(markdown: str, buttons: Sequence[Button] = ()) -> Json:
    """Slack's Markdown block would resolve mentions and links. Rich text is never parsed."""
    markdown = markdown.encode(errors="replace").decode()
    if not markdown.strip():
        markdown = "…"
    blocks: list[Json] = [
        {"type": "rich_text", "elements": _RichTextBuilder().build_sections(markdown)}
    ]
    if buttons:
        blocks.append(
            {
                "type": "actions",
                "elements": [
                    _build_button(*numbered_button) for numbered_button in enumerate(buttons)
                ],
            }
        )
    return {
        "text": markdown.strip()[:_MAX_NOTIFICATION_LENGTH].translate(_HOMOGLYPHS),
        "blocks": blocks,
        "parse": "none",
        "unfurl_links": False,
        "unfurl_media": False,
    }


def _decode_link(target: str, label: str | None) -> str:
    if target[0] in "@#":
        return f"<{target}>"
    if target[0] == "!":
        return label or f"@{target[1:]}"
    # Slack turns anything that resembles a URL into a link, such as setup.py.
    if label and target in (label, f"http://{label}", f"mailto:{label}", f"tel:{label}"):
        return label
    return f"{label} ({target})" if label else target


class _RichTextBuilder:
    def __init__(self) -> None:
        self._remaining_style_count = _MAX_STYLED_SPAN_COUNT

    def build_sections(self, markdown: str) -> list[Json]:
        sections, end = list[Json](), 0
        for match in _CODE_BLOCK_PATTERN.finditer(markdown):
            if not self._reserve_style():
                break
            sections += self._build_text_sections(markdown[end : match.start()])
            code = _build_text_element(match[2].removesuffix("\n") or " ")
            sections.append({"type": "rich_text_preformatted", "elements": [code]})
            end = match.end()
        return sections + self._build_text_sections(markdown[end:])

    def _build_text_sections(self, text: str) -> list[Json]:
        elements = [element for element in self._iter_spans(text.strip("\n")) if element["text"]]
        return [{"type": "rich_text_section", "elements": elements}] if elements else []

    def _iter_spans(self, text: str, *styles: str) -> Iterator[Json]:
        end = 0
        for match in _STYLE_PATTERN.finditer(text):
            if not self._reserve_style():
                break
            yield _build_text_element(text[end : match.start()], *styles)
            kind, end = match.lastgroup or "", match.end()
            if kind == "target":
                yield _build_text_element(f"{match['label']} ", *styles)
            if kind in ("code", "target", "url"):
                yield _build_text_element(match[kind], *styles, "code")
            else:
                yield from self._iter_spans(
                    match[kind], *styles, "bold" if kind == "heading" else kind
                )
        yield _build_text_element(text[end:], *styles)

    def _reserve_style(self) -> bool:
        self._remaining_style_count -= 1
        return self._remaining_style_count >= 0


def _build_text_element(text: str, *styles: str) -> Json:
    style = {"style": dict.fromkeys(styles, True)} if styles else {}
    return {"type": "text", "text": text, **style}


def _build_button(index: int, button: Button) -> Json:
    label = {"type": "plain_text", "text": button.label[:_MAX_LABEL_LENGTH]}
    fields = {"type": "button", "action_id": str(index), "text": label, "value": button.value}
    return fields | _BUTTON_STYLES[button.style]
