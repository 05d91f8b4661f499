"""Builds Discord messages that trigger no mention and no link preview."""

import re
from collections.abc import Sequence
from typing import Any

import discord

from clide.services.chat.platform import Button

_BUTTON_STYLES = {"plain": 2, "yes": 3, "no": 4}
_URL_CHARACTER = r"[^\s<>`()]"
_CODE_OR_LINK = re.compile(
    r"\\[\\`]|```.+?```|``.+?``|`[^`]+`|<https?://[^\s<>]+>"
    rf"|(?P<link>https?://(?:{_URL_CHARACTER}|\({_URL_CHARACTER}*\))+(?<![.,:;!?\"'\]*]))",
    re.DOTALL | re.IGNORECASE,
)


def build_message(text: str, buttons: Sequence[Button] = ()) -> dict[str, Any]:
    """Return raw JSON: discord.py retains every view, and has no flags for a bare edit."""
    components = [
        {
            "type": 2,
            "style": _BUTTON_STYLES[button.style],
            "label": button.label[:40],
            "custom_id": button.value,
        }
        for button in buttons
    ]
    return {
        "content": suppress_link_previews(text),
        "components": [
            {"type": 1, "components": row} for row in discord.utils.as_chunks(components, 5)
        ],
        "allowed_mentions": {"parse": []},
        "flags": discord.MessageFlags(suppress_embeds=True).value,
    }


def suppress_link_previews(text: str) -> str:
    """The flag only hides a preview. For a link in angle brackets, Discord generates none."""
    return _CODE_OR_LINK.sub(lambda match: f"<{match[0]}>" if match["link"] else match[0], text)
