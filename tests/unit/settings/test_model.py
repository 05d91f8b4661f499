import re
import secrets
from pathlib import PurePath

import pytest

from clide.settings import envfile
from clide.settings.keys import merge_shared_keys
from clide.settings.model import Settings
from clide.settings.service_configs import build_checkpoint_options
from clide.settings.terminal_access import require_https_on_all_interfaces, require_login
from clide.settings.workspace import require_safe_path
from clide.util.errors import InvalidSettingsError
from tests.paths import PROJECT

EXAMPLE = PROJECT / ".env.example"


def parse_settings(**values):
    return Settings.from_values(values)


def test_example_names_every_setting_and_cannot_start_as_it_is():
    assert set(Settings.list_names()) <= set(
        re.findall(r"^#?(\w+)=", EXAMPLE.read_text(), re.MULTILINE)
    )
    with pytest.raises(InvalidSettingsError, match="TTYD_PASS is not set"):
        require_login(Settings.from_values(envfile.parse_env_file(EXAMPLE.read_bytes())))


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("CLIDE_ALLOW_HOSTS", "a.test", "Did you mean CLIDE_ALLOWED_HOSTS"),
        ("clide_allowed_hosts", "a.test", "Did you mean CLIDE_ALLOWED_HOSTS"),
        ("TTYD_PASSWORD", "x", "Did you mean TTYD_PASS"),
        ("CLIDE_ZZZZZZZZZZZZZZZZ", "1", "Remove it"),
        ("CLIDE_FIREWALL", "disabled", "true or false"),
        ("TTYD_PORT", "localhost:7681", "127.0.0.1:7681"),
        ("TTYD_USER", "a:b", "no colon"),
        ("TTYD_BASE_PATH", "/a/../b", "plain path"),
        ("CADDY_HOSTNAME", "https://box.test", "no scheme or port"),
        ("CADDY_HOSTNAME", "bücher.test", "Write it as xn--bcher-kva.test"),
        ("CADDY_TLS", "internal\nimport x", "Write internal"),
        ("CLIDE_PASS_ENV", "GH_TOKEN", "would expose GH_TOKEN to the agent"),
        ("CLIDE_MODE", "yolo", "one of default, plan"),
        ("CLIDE_OWN_LOGIN", "cursor", "Choose from claude"),
        ("CLIDE_GITHUB_REPOS", "app", "owner/name"),
        ("CLIDE_BROKERED_KEYS", "A_KEY=a.test", "NAME@host"),
        ("CLIDE_BROKERED_KEYS", "PATH@a.test", "ends in _KEY"),
        ("CLIDE_BROKERED_KEYS", "A_KEY@*.a.test", "name of an HTTPS host"),
        ("CLIDE_BROKERED_KEYS", "A_KEY@api.github.com", "already has a provider's key"),
        ("GITLAB_HOST", "http://gitlab.test", "name of an HTTPS host"),
        ("GH_TOKEN", "Bearer abcdefgh", "Paste the key alone"),
        ("GH_TOKEN", "abcdefgh\nOTHER x", "Paste the key alone"),
        ("GITHUB_TOKEN", "abcdefgh", "Name that key GH_TOKEN"),
        ("CLIDE_PASS_ENV", "TZ", "TZ, which is not set"),
        ("CLIDE_MCP_SERVERS", "docs=npx,docs=uvx", "names docs twice"),
        ("CLIDE_TOOLS", " ".join(f"tool{number}" for number in range(201)), "over 200 items"),
        ("CLIDE_CHECKPOINT_LARGEST_FILE", "2.000MB", "Write a size"),
        ("CLIDE_CHECKPOINT_SKIP", "/workspace", "Write a name or a path"),
        *(
            ("CLIDE_CHECKPOINT_SKIP", user_input, "Write plain names")
            for user_input in (
                "# not src\n*.iso",
                '"old src"',
                "!a",
                "a;b",
                "*.{iso,img}",
                "data\\raw",
            )
        ),
    ],
)
def test_invalid_setting_error_is_one_line_with_fix(name, value, message):
    with pytest.raises(InvalidSettingsError, match=re.escape(message)) as exc_info:
        parse_settings(**{name: value})
    assert str(exc_info.value).isprintable()


def test_key_cannot_be_passed_under_another_name():
    with pytest.raises(InvalidSettingsError, match="would expose GH_TOKEN"):
        parse_settings(GH_TOKEN="abcdefgh", URL="https://abcdefgh@a.test", CLIDE_PASS_ENV="URL")


@pytest.mark.parametrize("user_input", ["a/b", "/a/b", "/a/b/", "//a//b"])
def test_base_path_has_one_form(user_input):
    assert parse_settings(TTYD_BASE_PATH=user_input).ttyd_base_path == "/a/b"


@pytest.mark.parametrize(
    "password",
    [
        "ChangeMe123!",
        "your-password-here",
        "<your_secure_password>",
        "123456789012",
        "ab" * 9,
        "x7Kq",
    ],
)
def test_weak_password_is_rejected(password):
    with pytest.raises(InvalidSettingsError, match="TTYD_PASS"):
        require_login(parse_settings(TTYD_USER="me", TTYD_PASS=password))


@pytest.mark.parametrize(
    "password", [secrets.token_hex(16), "violet anchor 7 trombone"], ids=["hex", "words"]
)
def test_strong_password_is_accepted_and_not_in_repr(password):
    settings = parse_settings(TTYD_USER="me", TTYD_PASS=password)
    require_login(settings)
    assert password not in repr(settings)


@pytest.mark.parametrize("port", ["7681", "0.0.0.0:7681", "[::]:7681"])
def test_every_interface_needs_https(port):
    require_https_on_all_interfaces(parse_settings(TTYD_PORT=port, CADDY_HOSTNAME="box.test"))
    with pytest.raises(InvalidSettingsError, match=re.escape("TTYD_PORT=127.0.0.1:7681")):
        require_https_on_all_interfaces(parse_settings(TTYD_PORT=port))


def check_path(project):
    require_safe_path(PurePath(project), PurePath("/srv/clide"), PurePath("/data/me"))


@pytest.mark.parametrize(
    "project",
    [
        *("/", "/root", "/home", "/home/you", "/Users/you", "/data", "/data/me", "/var/run"),
        *("/srv", "/srv/clide", "/srv/clide/firewall", "/srv/clide/.git/hooks"),
    ],
)
def test_unsafe_project_directory_is_rejected(project):
    with pytest.raises(InvalidSettingsError, match="PROJECT_DIR"):
        check_path(project)


@pytest.mark.parametrize(
    "project", ["/root/app", "/home/you/app", "/srv/clide/workspace", "/srv/clide2", "/data/me/a"]
)
def test_project_directory_is_accepted(project):
    assert check_path(project) is None


def test_project_key_or_host_excludes_shared_key():
    shared = {"GITLAB_TOKEN": "a", "CLAUDE_CODE_OAUTH_TOKEN": "b", "GH_TOKEN": "c"}
    own = {"GITLAB_HOST": "client.test", "ANTHROPIC_API_KEY": "d", "GH_TOKEN": ""}
    assert merge_shared_keys(own, shared) == own | {"GH_TOKEN": "c"}
    assert merge_shared_keys({}, shared) == shared


def test_skip_pattern_accepts_box_path_and_gitignore_form():
    user_input = "/workspace/data **/cache/ /workspaces/a"
    assert build_checkpoint_options(parse_settings(CLIDE_CHECKPOINT_SKIP=user_input)).skip == (
        "/data",
        "cache",
        "/workspaces/a",
    )


@pytest.mark.parametrize(
    ("values", "fix"),
    [
        ({"CADDY_ACME_DIRECTORY": "https://ca.test/dir"}, "Set CADDY_TLS to your email"),
        ({"CADDY_ACME_DIRECTORY": "http://ca.test/dir"}, "Write a URL"),
        ({"CADDY_TLS": "me@box.test", "CADDY_ACME_CA": "ca.pem"}, "Set both"),
    ],
)
def test_incomplete_acme_settings_are_rejected(values, fix):
    with pytest.raises(InvalidSettingsError, match=fix):
        require_https_on_all_interfaces(parse_settings(CADDY_HOSTNAME="box.test", **values))
