"""Parsers for the chat bridge's settings. No error message includes a token."""

import re
from collections.abc import Collection, Mapping

from clide.catalog import agents
from clide.catalog.chat_platforms import PLATFORMS, TOKEN_NAMES
from clide.lib.chat.config import ChatConfig
from clide.settings import fields
from clide.util.errors import InvalidSettingsError, quote_text

MAX_TRIGGER_COUNT = 100
_TRIGGER = re.compile(r"([A-Za-z0-9][\w.-]{0,63})\s*=\s*(\S.*)", re.ASCII)

parse_owner_id = fields.make_pattern_parser(
    "|".join(platform.user_id_pattern for platform in PLATFORMS.values()),
    "Write user ids and not names, as in 123456789012345678 or U0123ABCD.",
)
parse_channel_id = fields.make_pattern_parser(
    "|".join(platform.channel_id_pattern for platform in PLATFORMS.values()),
    "Write a channel's id and not its name, as in 123456789012345678 or C0123ABCD.",
)


def parse_webhook_id(text: str) -> str:
    # A pasted URL contains the webhook's secret, so the message omits `text`.
    if not re.fullmatch(r"[0-9]{17,20}|B[A-Z0-9]{8,20}", text):
        raise ValueError(
            "takes ids alone: the number in a Discord webhook's URL, or a Slack bot's B… id."
        )
    return text


def parse_triggers(text: str) -> dict[str, str]:
    prompts_by_name: dict[str, str] = {}
    for line in filter(None, map(str.strip, text.splitlines())):
        if not (parts := _TRIGGER.fullmatch(line)):
            raise ValueError(
                f"contains {quote_text(line)}."
                " Write one NAME=PROMPT a line, as in docs=Update the docs."
            )
        if prompts_by_name.setdefault(parts[1], parts[2]) != parts[2]:
            raise ValueError(f"names {parts[1]} twice. Keep one of the two.")
    if len(prompts_by_name) > MAX_TRIGGER_COUNT:
        raise ValueError(f"has over {MAX_TRIGGER_COUNT} triggers. List fewer.")
    return prompts_by_name


def group_tokens_by_platform(secrets: Mapping[str, str]) -> dict[str, dict[str, str]]:
    platform_tokens = {}
    for name, platform in PLATFORMS.items():
        provided = {token: secrets[token] for token in platform.token_names if token in secrets}
        if provided and (
            missing := [token for token in platform.token_names if token not in provided]
        ):
            raise InvalidSettingsError(
                f"{platform.title} also needs {missing[0]}. docs/chat.md says where it is."
            )
        if provided:
            platform_tokens[name] = provided
    if secrets.get("SLACK_BOT_TOKEN", "").startswith("xapp-"):
        raise InvalidSettingsError(
            "SLACK_BOT_TOKEN contains the app's token. Give it the one that starts xoxb-."
        )
    return platform_tokens


def require_tokens_not_brokered(
    brokered: Collection[str], setting_name: str = "CLIDE_BROKERED_KEYS"
) -> None:
    if shared := TOKEN_NAMES.intersection(brokered):
        raise InvalidSettingsError(
            f"{min(shared)} belongs to the chat bridge, and {setting_name} would let the"
            " agent use it. Give the agent's token another name."
        )


def validate_config(config: ChatConfig) -> None:
    if config.mode not in config.modes:
        raise InvalidSettingsError(
            f"CLIDE_CHAT_MODES leaves out {config.mode}, in which conversations start."
            " Add it, or set CLIDE_CHAT_MODE to one that is listed."
        )
    # The default agent has every mode, and reading its file would slow each start.
    if config.agent != ChatConfig.agent:
        agent = agents.load_agent(config.agent)
        if config.mode not in agent.modes:
            raise InvalidSettingsError(
                f"CLIDE_CHAT_AGENT: {agent.name} cannot honour {config.mode} here, as"
                f" {agent.why_no_other_mode}. Set CLIDE_CHAT_MODE={next(iter(agent.modes))}."
            )
    if bool(config.triggers) != bool(config.webhooks):
        raise InvalidSettingsError(
            "CLIDE_CHAT_TRIGGERS and CLIDE_CHAT_WEBHOOKS require each other. Set both, or neither."
        )
