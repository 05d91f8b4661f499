"""Credentials that only their context identifies."""

import pytest

from clide.host.cli.imports.credentials import (
    REPLACEMENT,
    TextKind,
    contains_credential,
    is_safe_assignment,
    remove_credentials,
)
from tests.host_home import CANARY

PASSWORD, WORD = "S3cr3tPw99", "hunter2"
UUID, DIGEST = "3f2b8c1e-9a4d-4e6f-b1c2-7d8e9f0a1b2c", "3f2b8c1e9a4d4e6fb1c27d8e9f0a1b2c3d4e5f60"


@pytest.mark.parametrize(
    ("template", "secret"),
    [
        ("mysql -u root -p{} app", WORD),
        ("sshpass -p '{}' ssh host", WORD),
        ("redis-cli -a {}", WORD),
        ("docker login -u me -p {}", WORD),
        ("echo {} | sudo -S ls", WORD),
        ("curl -u me:{} a.test", WORD),
        ("PGPASSWORD={} psql", WORD),
        ("postgres://app:{}@db/app", WORD),
        ("root:{}@tcp(db:3306)/app", WORD),
        ("scott/{}@db:1521/app", WORD),
        ("Server=db;Password={};", WORD),
        ("<password>{}</password>", WORD),
        ('get(url, auth=("me", "{}"))', WORD),
        ("set -gx SHOP_TOKEN {}", "correct-horse"),
        ("- **Password:** `{}`", PASSWORD),
        ("The admin password is {}.", PASSWORD),
        ("- name: DB_PASSWORD\n  value: {}", PASSWORD),
        ("| API key | `{}` |", UUID),
        ("Use API key {}", DIGEST),
        ("API key:\n```\n{}\n```", CANARY),
        ('API_KEY: str = "{}"', UUID),
        ('os.getenv("API_KEY", "{}")', UUID),
        ('process.env.API_KEY || "{}"', UUID),
        ("var a=1," * 300 + 'apiKey="{}";', CANARY),
        ("curl https://api.telegram.org/bot123456789:{}/sendMessage", CANARY),
        ("git clone https://{}@a.test/a", DIGEST),
        ("{}\n", CANARY),
    ],
    ids=lambda text: text[:24],
)
def test_credential_in_prose_or_code_is_replaced(template, secret):
    text = template.format(secret)
    assert remove_credentials(text, TextKind.PROSE, []) == template.format(REPLACEMENT)


@pytest.mark.parametrize(
    "template", ["export DB_PASSWORD={}", '"password": "{}"', "machine a login b password {}"]
)
def test_word_is_replaced_only_where_it_is_a_password(template):
    text = f"{template}\n# The sunflower theme\n"
    expected = text.format(REPLACEMENT)
    assert remove_credentials(text.format("sunflower"), TextKind.DATA, []) == expected


@pytest.mark.parametrize(
    "line",
    [
        "const token: OAuth2Token = sign(secret, Uint8Array)",
        "mysql -u root -p app; mkdir -p build",
        'PGPASSWORD="$DB_PASSWORD" psql postgres://user:password@db:5432/app',
        "POSTGRES_PASSWORD=postgres",
        "The password is required, and the token is base64url.",
        "API_KEY=00000000-0000-0000-0000-000000000000",
        "curl -u user:${TOKEN} a.test",
    ],
)
def test_expression_or_sample_is_unchanged(line):
    assert remove_credentials(line, TextKind.PROSE, []) == line


def test_settings_have_the_same_contexts():
    assert not is_safe_assignment("CONNECTION", f"Server=db;Password={WORD}", [])
    assert not is_safe_assignment("-p", PASSWORD, [])
    assert is_safe_assignment("-p", "8080:80", [])
    assert contains_credential("https://correct-horse-battery@a.test/mcp", [])
    assert contains_credential({"headers": {"X-Shop": UUID}}, [])
    assert not contains_credential({"headers": {"Authorization": "Bearer $SHOP_TOKEN"}}, [])
