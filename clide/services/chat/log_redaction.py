"""The secrets that the chat service's log omits. Telegram's errors contain the bot token."""

from urllib.parse import quote

from clide.lib.chat.config import ChatConfig


def list_secrets(config: ChatConfig) -> list[str]:
    """Return each token, as it is and URL-encoded."""
    tokens = [token for by_name in config.tokens.values() for token in by_name.values()]
    return [*tokens, *map(quote, tokens)]
