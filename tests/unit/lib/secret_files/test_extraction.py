import json

import pytest

from clide.lib.secret_files.extraction import extract_secrets
from clide.lib.secret_files.formats import detect_format

TOKEN = "q7Zp2Lm9Xv4Rt8Kd3Wn6Bc1H"
KEY_LINES = [
    "MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQCnotAKeyJust7x",
    "/an+Example0fTheShape/ThatOneHas9sK2mQ8vX1zL4pR7tY0uI3oP6aS5dF8g",
    "nH2jK5lZ8xC1vB4n==",
]
PEM = "\n".join(["-----BEGIN PRIVATE KEY-----", *KEY_LINES, "-----END PRIVATE KEY-----", ""])


def extract_spellings(path, content):
    content = content.encode() if isinstance(content, str) else content
    secrets = extract_secrets(path, detect_format(path), content)
    return [(secret.name, secret.spellings) for secret in secrets]


def extract_names_by_value(path, content):
    return {spellings[0]: name for name, spellings in extract_spellings(path, content)}


@pytest.mark.parametrize(
    ("line", "name", "value"),
    [
        ("DB_PASSWORD=tr0ub4dor&3", "DB_PASSWORD", "tr0ub4dor&3"),
        ("export DB_PASSWORD = 'two words #1' # prod", "DB_PASSWORD", "two words #1"),
        ('DB_PASS="hunter2-prod"  ', "DB_PASS", "hunter2-prod"),
        ('DB_PASS="hunter2-prod', "DB_PASS", "hunter2-prod"),
        ("DB_PASS=`hunter2-prod`", "DB_PASS", "hunter2-prod"),
        ("PGPASSWORD=pass#word99x # a comment", "PGPASSWORD", "pass#word99x"),
        ("export PASSWORD=hunter2-prod USER=administrator", "PASSWORD", "hunter2-prod"),
        ("# OLD_SECRET=hunter2-prod until May", "OLD_SECRET", "hunter2-prod"),
        ("SMTP_PASSWORD=abcd efgh ijkl mnop", "SMTP_PASSWORD", "abcd efgh ijkl mnop"),
        ("JWT_SECRET=correcthorsebattery", "JWT_SECRET", "correcthorsebattery"),
        ("JWT_SECRET=xkqzvbnmwr", "JWT_SECRET", "xkqzvbnmwr"),
        ("PASSWORD=Summer2024", "PASSWORD", "Summer2024"),
        ("PASSWORD=839201748392", "PASSWORD", "839201748392"),
        ("PASSWORD=пароль-от-базы", "PASSWORD", "пароль-от-базы"),
        ("PASSWORD=/hunter2-prod!", "PASSWORD", "/hunter2-prod!"),
        ("PASSWORD=${OTHER:-hunter2-prod}", "PASSWORD", "hunter2-prod"),
        ("MAPS_KEY=k3j2-h4g5-f6d7", "MAPS_KEY", "k3j2-h4g5-f6d7"),
        (f"STRIPE=sk_live_{TOKEN}", "STRIPE", f"sk_live_{TOKEN}"),
        (f"AUTH_HEADER=Bearer {TOKEN}", "AUTH_HEADER", TOKEN),
        (f"OPENAI_KEY_IMAGE=sk-{TOKEN}", "OPENAI_KEY_IMAGE", f"sk-{TOKEN}"),
        (f"FIREBASE_SERVICE_ACCOUNT={TOKEN}", "FIREBASE_SERVICE_ACCOUNT", TOKEN),
        (f"AZURE_STORAGE={TOKEN}", "AZURE_STORAGE", TOKEN),
        ("MAILPASS=hunter2-prod", "MAILPASS", "hunter2-prod"),
        ("DBPW=hunter2-prod", "DBPW", "hunter2-prod"),
        ("BASIC_AUTH=admin:letmein2024", "BASIC_AUTH", "admin:letmein2024"),
        ("PASSWORD=$uper5ecret", "PASSWORD", "$uper5ecret"),
        ("PASSWORD=${OTHER:=hunter2-prod}", "PASSWORD", "hunter2-prod"),
        (r'JSON="{\"password\":\"hunter2\\\"prod\"}"', "password", r"hunter2\\\"prod"),
        ("DATABASE_URL=postgres://app:s3cr@t-pw@db:5432/app", "DATABASE_URL", "s3cr@t-pw"),
        ("REDIS_URL='redis://:hunter2/prod@cache:6379'", "REDIS_URL", "hunter2/prod"),
        ("DSN=app:hunter2-prod@tcp(db:3306)/app", "DSN", "hunter2-prod"),
        ("JDBC_URL=jdbc:mysql://db/app?password=hunter2-prod&ssl=1", "password", "hunter2-prod"),
        ('CONNECTION="Server=db;Password=hunter2-prod;Port=1"', "Password", "hunter2-prod"),
        (f"SENTRY_DSN=https://{TOKEN}@sentry.test/1", "SENTRY_DSN", TOKEN),
        (f"WEBHOOK_URL=https://chat.test/services/T01/{TOKEN}", "WEBHOOK_URL", TOKEN),
        (
            """ACCOUNT='{"user": "operator", "password": "hunter2-prod"}'""",
            "password",
            "hunter2-prod",
        ),
    ],
)
def test_dotenv_line_yields_only_its_secret(line, name, value):
    assert extract_names_by_value(".env", f"PORT=3000\n{line}\nDEBUG=true\n") == {value: name}


@pytest.mark.parametrize(
    "line",
    [
        *("NODE_ENV=production", "DB_HOST=db-prod-1.internal.example.com", "PORT=54321"),
        *("POSTGRES_PASSWORD=postgres", "PASSWORD=abc123", "SECRET_KEY=changethis", "PASSWORD="),
        *("API_KEY=your-api-key-here", "API_KEY=<your key>", "API_KEY=sk-xxxxxxxxxxxx"),
        *("PASSWORD=password123", "PASSWORD= # at least 12 characters", "PASSWORD=${DB_PASSWORD}"),
        *("TOKEN=$(cat /run/token)", "TOKEN_URL=https://login.example.com/oauth2/token"),
        *("SORT_KEY=created_at", "PASSWORD_FILE=/run/secrets/db", "SSH_KEY=~/.ssh/id_ed25519"),
        *("PRIVATE_KEY=./keys/private.pem", "ACCESS_TOKEN_EXPIRE_MINUTES=11520"),
        *("AUTH_PROVIDER=keycloak-oidc", "MODEL=claude-sonnet-4-5-20250929", "TZ=Europe/Berlin"),
        *("REDIS_URL=redis://cache:6379/0?owner=a@example.com", "LLM_KEY=claude-sonnet-4-5"),
        *("DATABASE_URL=postgres://postgres:postgres@db/app", "# Password: at least 12 characters"),
        *("DATABASE_URL=postgres://app:${DB_PASSWORD}@db/app", "BUCKET=acme-production-uploads"),
        *(f"CLIENT_ID={TOKEN}", f"STRIPE_PUBLISHABLE_KEY=pk_{TOKEN}", "MAX_TOKENS=100000000"),
        *("TOKEN=${{ secrets.GITHUB_TOKEN }}", "TOKEN=${TOKEN:?must be set}", "TOKEN=%API_TOKEN%"),
        *('TOKEN="$api_token"', "PASSWORD=${PREFIX}_${SUFFIX}", "PASSWORD=${{Postgres.PASSWORD}}"),
        *("TOKEN_STORAGE=localStorage", "TOKEN_FIELD=Authorization", "API_KEY_HEADER=X-Api-Key"),
        *(f"AUTH_CLIENT_ID={TOKEN}", f"PUBLIC_KEY_NAME={TOKEN}", "PROXY_BYPASS=db.internal"),
        *("SETTINGS=com.example.MyApplicationSettingsFactory", "MIN_PASSWORD_LENGTH=12"),
        *(
            "EOS_TOKEN=<|endoftext|>",
            "SESSION_COOKIE_SAMESITE=Strict",
            "TOKEN_EXPIRES_IN=30 minutes",
        ),
    ],
)
def test_ordinary_setting_is_no_secret(line):
    assert extract_names_by_value(".env", f"{line}\n") == {}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_encoding_and_line_ending_do_not_change_the_values(encoding, newline):
    text = f'PASSWORD=hunter2-prod\n# café\nSIGNING_KEY="{PEM}"\nTOKEN={TOKEN}'
    expected = {"hunter2-prod": "PASSWORD", TOKEN: "TOKEN"} | dict.fromkeys(
        KEY_LINES, "SIGNING_KEY"
    )
    assert extract_names_by_value(".env", text.replace("\n", newline).encode(encoding)) == expected


@pytest.mark.parametrize(
    ("path", "content", "expected"),
    [
        (".envrc", "export API_TOKEN=hunter2-prod\nuse flake\n", {"hunter2-prod": "API_TOKEN"}),
        (".npmrc", f"//npm.test/:_authToken={TOKEN}\n", {TOKEN: "_authToken"}),
        (".pypirc", f"[a]\nusername = __token__\npassword = {TOKEN}\n", {TOKEN: "password"}),
        (".netrc", f"machine a.test login operator password {TOKEN}\n", {TOKEN: ".netrc"}),
        (".pgpass", "db:5432:*:app:hunter2-prod\n", {"hunter2-prod": ".pgpass"}),
        (".git-credentials", f"https://me:{TOKEN}@git.test\n", {TOKEN: ".git-credentials"}),
        ("prod.tfvars", 'db_password = "hunter2-prod"\n', {"hunter2-prod": "db_password"}),
        ("a.tfvars", 'tokens = [\n  "hunter2-prod",\n]\n', {"hunter2-prod": "tokens"}),
        ("secrets.yml", "db:\n  password: hunter2-prod\n", {"hunter2-prod": "password"}),
        ("secrets/db", "hunter2-prod\n", {"hunter2-prod": "db"}),
        ("config/master.key", TOKEN, {TOKEN: "master.key"}),
        ("certs/tls.key", PEM, dict.fromkeys(KEY_LINES, "tls.key")),
        ("deploy/id_ed25519", PEM, dict.fromkeys(KEY_LINES, "id_ed25519")),
        ("certs/chain.pem", PEM.replace("PRIVATE KEY", "CERTIFICATE"), {}),
        ("acme-1a2b.json", json.dumps({"id": TOKEN, "key": PEM}), dict.fromkeys(KEY_LINES, "key")),
        (".env", f"SA='{json.dumps({'key': PEM})}'", dict.fromkeys(KEY_LINES, "key")),
        (".env", f"KEY={json.dumps(PEM)}", dict.fromkeys(KEY_LINES, "KEY")),
        ("data.json", json.dumps({"token": TOKEN}), {}),
    ],
)
def test_other_formats(path, content, expected):
    assert extract_names_by_value(path, content) == expected


@pytest.mark.parametrize(
    ("line", "decoded"),
    [
        ("URL=postgres://app:p%40ss-w0rd@db/app", "p@ss-w0rd"),
        ("PASSWORD=p@ss-w0rd", "p%40ss-w0rd"),
        (r'PASSWORD="say \"open\" 42"', 'say "open" 42'),
        ("PASSWORD=pa$$-w0rd-42", "pa$-w0rd-42"),
        (r"PASSWORD='it'\''s-secret-42'", "it's-secret-42"),
    ],
)
def test_what_a_program_decodes_is_a_spelling(line, decoded):
    ((_, spellings),) = extract_spellings(".env", line)
    assert decoded in spellings


@pytest.mark.parametrize(
    "path",
    [
        *(".env.local", "apps/api/.env.production.local", "docker/prod.env", ".env-staging"),
        *(".env~", ".env copy", ".envs/.production/.django", ".dev.vars", ".ENV", "env.list"),
    ],
)
def test_dotenv_variant_is_read(path):
    assert extract_names_by_value(path, "PASSWORD=hunter2-prod") == {"hunter2-prod": "PASSWORD"}


@pytest.mark.parametrize(
    "path",
    [
        *("src/env.ts", "secrets/store.py", ".env.d.ts", ".env/bin/ruff", "src/env.c", "Env.kt"),
        *("lib/env.g.dart", ".github/workflows/secret-scan.yml"),
    ],
)
def test_source_file_is_not_read(path):
    assert detect_format(path) is None


@pytest.mark.parametrize("quote", ['"""', '\\"'])
def test_quoted_value_ends_at_the_first_closing_quote(quote):
    """A search for a later one would take quadratic time in a file of such assignments."""
    text = f"# TOKEN={quote}a{quote}b\nNAME=ordinary-value{quote}\n"
    assert extract_names_by_value(".env", text) == {}
