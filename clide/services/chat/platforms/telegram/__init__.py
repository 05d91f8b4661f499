"""The Telegram adapter, on long polling. `Channel.id` is a chat ID or `CHAT/TOPIC`."""

from collections.abc import Mapping

from clide.services.chat.platforms.telegram.adapter import TelegramAdapter


def create_adapter(tokens: Mapping[str, str]) -> TelegramAdapter:
    return TelegramAdapter(tokens["TELEGRAM_BOT_TOKEN"])
