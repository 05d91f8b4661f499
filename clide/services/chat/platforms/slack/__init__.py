"""The Slack adapter, on Socket Mode. `Channel.id` is a channel ID or `CHANNEL/THREAD`."""

from collections.abc import Mapping

from clide.services.chat.platforms.slack.adapter import SlackAdapter


def create_adapter(tokens: Mapping[str, str]) -> SlackAdapter:
    return SlackAdapter(tokens["SLACK_BOT_TOKEN"], tokens["SLACK_APP_TOKEN"])
