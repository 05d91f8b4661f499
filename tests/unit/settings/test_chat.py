from ipaddress import ip_address

import pytest

from clide.lib.chat.config import ChatConfig
from clide.policy.entry import HTTPS
from clide.settings.model import Settings
from clide.settings.service_configs import build_chat_config
from clide.util.config_json import decode_config, encode_config
from clide.util.errors import InvalidSettingsError

TOKEN = "canary-token"
WEBHOOK = {"CLIDE_CHAT_WEBHOOKS": "123456789012345678"}


def test_chat_config_has_defaults_and_configured_values():
    assert build_chat_config(Settings.from_values({})) == ChatConfig(mode="acceptEdits", tokens={})
    config = build_chat_config(
        Settings.from_values(
            {
                "TELEGRAM_BOT_TOKEN": TOKEN,
                "BOT_OWNER_IDS": "123456789012345678, U0123ABCD 42",
                "CLIDE_CHAT_MODE": "Plan",
                "CLIDE_CHAT_MODES": "plan,acceptedits",
                "CLIDE_CHAT_CHANNEL": "-1001234567890",
                "CLIDE_CHAT_TRIGGERS": "\n docs = Update a, b=c.\r\n\nlint=Lint.",
                **WEBHOOK,
            }
        )
    )
    assert config.tokens == {"telegram": {"TELEGRAM_BOT_TOKEN": TOKEN}}
    assert config.owners == ("123456789012345678", "U0123ABCD", "42")
    assert (config.mode, config.modes) == ("plan", ("plan", "acceptEdits"))
    assert config.triggers == {"docs": "Update a, b=c.", "lint": "Lint."}
    assert decode_config(encode_config(config), ChatConfig) == config
    assert TOKEN not in repr(config)


@pytest.mark.parametrize(
    ("values", "expected_task_mode", "expected_chat_mode"),
    [
        ({}, "bypassPermissions", "acceptEdits"),
        ({"CLIDE_CHAT_MODE": ""}, "bypassPermissions", "acceptEdits"),
        ({"CLIDE_MODE": "plan"}, "plan", "acceptEdits"),
        ({"CLIDE_CHAT_MODE": "acceptEdits"}, "acceptEdits", "acceptEdits"),
        ({"CLIDE_CHAT_MODE": "plan", "CLIDE_MODE": "bypassPermissions"}, "plan", "plan"),
        ({"CLIDE_CHAT_MODES": "plan,acceptEdits"}, "acceptEdits", "acceptEdits"),
        ({"CLIDE_CHAT_MODES": "plan,acceptEdits", "CLIDE_MODE": "plan"}, "plan", "acceptEdits"),
        (
            {"CLIDE_CHAT_MODES": "acceptEdits", "CLIDE_TASK_MODE": "bypassPermissions"},
            "bypassPermissions",
            "acceptEdits",
        ),
    ],
)
def test_tasks_follow_clide_mode_unless_chat_settings_restrict_them(
    values, expected_task_mode, expected_chat_mode
):
    config = build_chat_config(Settings.from_values(values))
    assert (config.task_mode, config.mode) == (expected_task_mode, expected_chat_mode)
    assert set(config.task_modes) == {*config.modes, expected_task_mode}


@pytest.mark.parametrize(
    ("values", "expected_message"),
    [
        ({"CLIDE_CHAT_MODE": "acceptEdit"}, "Write one of default, plan"),
        ({"CLIDE_CHAT_MODES": "plan,bypass"}, "Write one of default, plan"),
        ({"CLIDE_CHAT_MODES": "plan"}, "leaves out acceptEdits"),
        ({"CLIDE_CHAT_AGENT": "codex"}, "Set CLIDE_CHAT_MODE=bypassPermissions"),
        ({"BOT_OWNER_IDS": "@name"}, "Write user ids"),
        ({"BOT_OWNER_ID": "42"}, "Did you mean BOT_OWNER_IDS"),
        ({"CLIDE_CHAT_CHANNEL": "general"}, "Write a channel's id"),
        ({"SLACK_BOT_TOKEN": TOKEN}, "also needs SLACK_APP_TOKEN"),
        ({"SLACK_BOT_TOKEN": f"xapp-{TOKEN}", "SLACK_APP_TOKEN": TOKEN}, "starts xoxb-"),
        ({"DISCORD_TOKEN": TOKEN}, "Name that key DISCORD_BOT_TOKEN"),
        ({"DISCORD_BOT_TOKEN": f"Bot {TOKEN}"}, "Paste the key alone"),
        ({"DISCORD_BOT_TOKEN": TOKEN, "CLIDE_PASS_ENV": "DISCORD_BOT_TOKEN"}, "would expose"),
        ({"CLIDE_BROKERED_KEYS": "DISCORD_BOT_TOKEN@discord.com"}, "would let the agent use"),
        ({"CLIDE_CHAT_WEBHOOKS": f"https://discord.com/api/webhooks/1/{TOKEN}"}, "ids alone"),
        ({"CLIDE_CHAT_TRIGGERS": "a=b\nruns on", **WEBHOOK}, "one NAME=PROMPT a line"),
        ({"CLIDE_CHAT_TRIGGERS": "a=b\na=c", **WEBHOOK}, "names a twice"),
        (WEBHOOK, "Set both"),
    ],
)
def test_invalid_setting_error_names_fix_and_omits_token(values, expected_message):
    with pytest.raises(InvalidSettingsError, match=expected_message) as exc_info:
        Settings.from_values(values)
    assert TOKEN not in str(exc_info.value)


def test_token_allows_platform_for_chat_service_only_unless_removed():
    values = {"DISCORD_BOT_TOKEN": TOKEN, "CLIDE_ALLOWED_HOSTS": "!cdn.discordapp.com"}
    policy = Settings.from_values(values).build_policy({})
    names = ["discord.com", "a.discord.gg", "cdn.discordapp.com", "slack.com"]
    address = ip_address("198.18.0.1")
    assert [n for n in names if policy.decide_web(n, address, HTTPS).allowed] == []
    assert [n for n in names if policy.with_chat.list_allow_rules(n, address)] == names[:2]
