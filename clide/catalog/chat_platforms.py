"""Static data for each chat platform. Its adapter is the package of the same name in
`clide.services.chat.platforms`.

The entrypoint reads this table at boot, so it imports no platform library.
"""

from typing import NamedTuple


class PlatformSpec(NamedTuple):
    title: str
    # The settings that enable the platform. All of them are required.
    token_names: tuple[str, ...]
    hosts: tuple[str, ...]
    # No ID matches the patterns of two platforms, so one setting can list IDs of all three.
    user_id_pattern: str
    channel_id_pattern: str
    role_id_pattern: str | None = None


PLATFORMS = {
    "discord": PlatformSpec(
        "Discord",
        ("DISCORD_BOT_TOKEN",),
        ("discord.com", "*.discord.gg", "cdn.discordapp.com"),
        user_id_pattern=r"[0-9]{17,20}",
        channel_id_pattern=r"[0-9]{17,20}",
        role_id_pattern=r"[0-9]{17,20}",
    ),
    "slack": PlatformSpec(
        "Slack",
        ("SLACK_BOT_TOKEN", "SLACK_APP_TOKEN"),
        ("slack.com", "*.slack.com"),
        user_id_pattern=r"[UW][A-Z0-9]{8,20}",
        channel_id_pattern=r"[CDG][A-Z0-9]{8,20}",
    ),
    "telegram": PlatformSpec(
        "Telegram",
        ("TELEGRAM_BOT_TOKEN",),
        ("api.telegram.org",),
        user_id_pattern=r"[1-9][0-9]{0,15}",
        channel_id_pattern=r"-?[1-9][0-9]{0,15}",
    ),
}
TOKEN_NAMES = frozenset(name for spec in PLATFORMS.values() for name in spec.token_names)
