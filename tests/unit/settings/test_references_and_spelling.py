"""Unexpanded references and misspelled names in .env."""

import pytest

from clide.settings import envfile
from clide.settings.model import Settings
from clide.util.errors import InvalidSettingsError

KEY = "sk-canary-0123456789"


def load_settings(text):
    return Settings.from_values(envfile.parse_env_file(text.encode()))


def get_error_message(text):
    with pytest.raises(InvalidSettingsError) as error:
        load_settings(text)
    assert KEY not in str(error.value)
    return str(error.value)


@pytest.mark.parametrize("name", ["ANTHROPIC_API_KEY", "TTYD_PASS", "SLACK_BOT_TOKEN", "SHOP_KEY"])
@pytest.mark.parametrize(
    "value",
    [
        "${ANTHROPIC_API_KEY}",
        '"${ANTHROPIC_API_KEY}"',
        "'${ANTHROPIC_API_KEY}'",
        "${MY_SECRET:-fallback}",
        "$ANTHROPIC_API_KEY",
        "$(pass show anthropic)",
        "`cat /run/secret`",
        "%ANTHROPIC_API_KEY%",
        "$env:ANTHROPIC_API_KEY",
        "${{ secrets.ANTHROPIC }}",
        "{{anthropic_key}}",
        "op://vault/anthropic/credential",
        "ENC[AES256_GCM,data:abc=,type:str]",
    ],
)
def test_secret_that_is_a_reference_is_rejected(name, value):
    message = get_error_message(f"CLIDE_BROKERED_KEYS=SHOP_KEY@shop.test\n{name}={value}")
    assert message.startswith(f"{name} contains an unexpanded reference")


@pytest.mark.parametrize(
    "line",
    [
        "CLIDE_ALLOWED_HOSTS='a.test ${MORE_HOSTS}'",
        "CLIDE_MODE=$MODE",
        "TTYD_USER=$USER",
        "TTYD_PORT=127.0.0.1:${PORT}",
        "GIT_AUTHOR_NAME=${USER}",
        "OPENAI_API_KEY=sk-${SUFFIX}-0123456789",
        "DATABASE_URL=postgres://${USER}@db/app",
        'DATABASE_URL="$DATABASE_URL"',
    ],
)
def test_setting_with_a_reference_is_rejected(line):
    name = line.partition("=")[0]
    passed = f"\nCLIDE_PASS_ENV={name}" if name == "DATABASE_URL" else ""
    assert f"{name} contains an unexpanded reference" in get_error_message(line + passed)


@pytest.mark.parametrize("password", ["$ecret-Passw0rd", "pa$$w${or}d-123456", "100%sure%2024!"])
def test_password_with_reference_characters_is_literal(password):
    assert load_settings(f"TTYD_PASS='{password}'").ttyd_pass.get_secret_value() == password


def test_single_quoted_passed_variable_is_literal():
    settings = load_settings("CLIDE_PASS_ENV=PS1\nPS1='${PWD} '")
    assert settings.passed_variables == {"PS1": "${PWD} "}


def test_references_that_compose_expands_are_accepted():
    settings = load_settings("PROJECT_DIR=${HOME}/app\nCLIDE_MEMORY=${SIZE:-8g}\nOTHER=${HOME}")
    assert settings.project_dir == "${HOME}/app"


@pytest.mark.parametrize(
    ("name", "expected_name"),
    [
        ("anthropic_api_key", "ANTHROPIC_API_KEY"),
        ("Gh_Token", "GH_TOKEN"),
        ("github_token", "GH_TOKEN"),
        ("telegram_bot_token", "TELEGRAM_BOT_TOKEN"),
        ("relay_token", "RELAY_TOKEN"),
        ("shop_key", "SHOP_KEY"),
        ("git_author_name", "GIT_AUTHOR_NAME"),
        ("compose_file", "COMPOSE_FILE"),
        ("clide_firewall", "CLIDE_FIREWALL"),
    ],
)
def test_name_in_the_wrong_case_is_rejected_with_the_right_one(name, expected_name):
    message = get_error_message(f"CLIDE_BROKERED_KEYS=SHOP_KEY@shop.test\n{name}={KEY}")
    assert name in message
    assert expected_name in message


@pytest.mark.parametrize(
    ("name", "expected_name"),
    [
        ("GH_TOEKN", "GH_TOKEN"),
        ("GL_TOKEN", "GITLAB_TOKEN"),
        ("ANTROPIC_API_KEY", "ANTHROPIC_API_KEY"),
        ("ANTHROPIC_KEY", "ANTHROPIC_API_KEY"),
        ("ANTHROPIC_APIKEY", "ANTHROPIC_API_KEY"),
        ("OPEN_AI_KEY", "OPENAI_API_KEY"),
        ("OPENAI_API_TOKEN", "OPENAI_API_KEY"),
        ("CLAUDE_OAUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"),
        ("GIT_COMITTER_EMAIL", "GIT_COMMITTER_EMAIL"),
        ("ALLOWED_HOSTS", "CLIDE_ALLOWED_HOSTS"),
        ("GHE_TOKEN", "GH_TOKEN"),
    ],
)
def test_similar_name_is_accepted_with_a_note(name, expected_name):
    notes = load_settings(f"{name}={KEY}").spelling_notes
    assert notes == [f'"{name}" in .env is not read. Did you mean {expected_name}?']


@pytest.mark.parametrize("value", [KEY, ""])
def test_wrong_case_beside_the_right_name_cannot_block_an_edit(value):
    notes = load_settings(f"GH_TOKEN={value}\ngh_token={KEY}-new").spelling_notes
    assert notes == ['"gh_token" in .env is not read. Did you mean GH_TOKEN?']


@pytest.mark.parametrize(
    "name",
    [
        "HF_TOKEN",
        "GITEA_TOKEN",
        "OPENAI_API_KEY_OLD",
        "GH_TOKEN2",
        "ANTHROPIC_API_URL",
        "NO_PROXY",
        "GIT_AUTHOR_DATE",
    ],
)
def test_unrelated_name_is_accepted(name):
    assert load_settings(f"{name}={KEY}").spelling_notes == []


def test_similar_name_is_accepted_when_listed():
    settings = load_settings("CLIDE_PASS_ENV=ALLOWED_HOSTS\nALLOWED_HOSTS=localhost")
    assert settings.passed_variables == {"ALLOWED_HOSTS": "localhost"}
