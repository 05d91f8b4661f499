"""The Discord adapter. `Channel.id` is the ID of a channel or a thread."""

from collections.abc import Mapping

from clide.services.chat.platforms.discord.adapter import DiscordAdapter


def create_adapter(tokens: Mapping[str, str]) -> DiscordAdapter:
    return DiscordAdapter(tokens["DISCORD_BOT_TOKEN"])
