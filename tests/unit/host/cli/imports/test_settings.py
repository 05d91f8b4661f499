"""Settings files, hooks, MCP servers, and the credentials in them and in free text."""

import codecs
import json

import pytest

from clide.host.cli.imports.credentials import REPLACEMENT
from tests.host_home import CANARY, populate_home, write_files

SETTINGS = ".claude/settings.json"
UUID = "3f2b8c1e-9a4d-4e6f-b1c2-7d8e9f0a1b2c"


def import_server(setup, definition):
    setup.sync({".claude.json": {"theme": "dark", "mcpServers": {"shop": definition}}})
    return setup.read_document(".claude.json").get("mcpServers", {}).get("shop")


def import_hook(setup, command):
    hooks = {"Stop": [{"hooks": [{"command": command}]}]}
    setup.sync({SETTINGS: {"model": "opus", "hooks": hooks}})
    hooks = setup.read_document(SETTINGS).get("hooks")
    return hooks and hooks["Stop"][0]["hooks"][0]["command"]


def test_settings_that_would_change_the_login_mode_or_guard_are_left_out(setup):
    populate_home(setup.home)
    setup.sync()
    handler = {"type": "command", "command": f"sh {setup.box_home}/.claude/start.sh"}
    settings = setup.read_document(SETTINGS)
    (approving_group,) = settings["hooks"].pop("PreToolUse")
    assert "clide-helper run-hook" in approving_group["hooks"][0]["command"]
    assert settings == {
        "statusLine": {"type": "command", "command": "echo imported status"},
        "theme": "light",
        "permissions": {"deny": ["WebSearch"]},
        "hooks": {"SessionStart": [{"hooks": [handler]}]},
        "enabledPlugins": {"kit@market": True},
    }
    assert set(setup.read_document(".codex/config.toml")) == {
        "model_reasoning_effort",
        "mcp_servers",
    }
    gemini_settings = setup.read_document(".gemini/settings.json")
    assert set(gemini_settings) == {"context", "hooks", "mcpServers", "ui"}
    assert gemini_settings["context"]["fileName"] == ["AGENTS.md", "GEMINI.md"]
    assert '"apiKeyHelper", "disableAllHooks", "model", "sandbox"' in setup.get_notes()


def test_merge_keeps_the_boxs_changes_and_follows_the_hosts(setup):
    deny = {"permissions": {"deny": ["A", "B", "C"]}}
    setup.sync({SETTINGS: {"model": "a", "theme": "dark", "language": "cy", **deny}})
    edits = {"model": "own", "verbose": True, "permissions": {"deny": ["A", "C", "Own"]}}
    write_files(setup.box_home, {SETTINGS: setup.read_document(SETTINGS) | edits})
    setup.sync({SETTINGS: {"model": "b", "theme": "light", "permissions": {"deny": list("ABD")}}})
    assert setup.read_document(SETTINGS) == {
        "model": "own",
        "theme": "light",
        "verbose": True,
        "permissions": {"deny": ["Own", "A", "D"]},
    }
    assert "Kept the box's own model" in setup.get_notes()


def test_toml_merge_adds_changes_and_removes_tables(setup):
    name = ".codex/config.toml"
    own_text = '[mcp_servers.own]\ncommand = "a" # Mine.\n\n[projects."/workspace"]\na = 1\n'
    write_files(setup.box_home, {name: own_text})
    own = setup.read_document(name)
    for argument in ("one", "second"):
        server = f'[mcp_servers."a.b"]\ncommand = "sh"\nargs = ["{argument}"]\nenv.A = "b"\n'
        hook = '[[hooks.Stop]]\nhooks = [{type = "command", command = "true"}]\n'
        setup.sync({name: f'model = "{argument}"\n{server}{hook}'})
        server = {"command": "sh", "args": [argument], "env": {"A": "b"}}
        assert setup.read_document(name) == own | {
            "model": argument,
            "mcp_servers": own["mcp_servers"] | {"a.b": server},
            "hooks": {"Stop": [{"hooks": [{"type": "command", "command": "true"}]}]},
        }
    setup.sync({name: ""})
    assert setup.read_document(name) == own
    assert "# Mine." in setup.read_text(name)


@pytest.mark.parametrize(
    "content",
    [
        codecs.BOM_UTF8 + b'{"model": "opus"}\r\n',
        '{"model": "opus"}'.encode("utf-16"),
        b'// Comment.\n{"model": /* a */ "opus",}',
    ],
)
def test_saved_forms_of_a_settings_file_read_alike(setup, content):
    setup.sync({SETTINGS: content})
    assert setup.read_document(SETTINGS) == {"model": "opus"}


@pytest.mark.parametrize("content", ['{"model": ', "[]", '{"a":' * 99 + "1" + "}" * 99])
def test_invalid_host_file_keeps_the_previous_import(setup, content):
    setup.sync({SETTINGS: {"model": "opus"}})
    setup.sync({SETTINGS: content})
    assert setup.read_document(SETTINGS) == {"model": "opus"}
    assert f"Left out ~/{SETTINGS}: it is" in setup.get_notes()


def test_box_file_with_comments_is_not_rewritten(setup):
    write_files(setup.box_home, {SETTINGS: '{"a": 1 /* Mine. */}'})
    setup.sync({SETTINGS: {"model": "opus"}})
    assert setup.read_text(SETTINGS) == '{"a": 1 /* Mine. */}'
    assert f"Cannot update ~/{SETTINGS}" in setup.get_notes()


def test_only_this_projects_servers_are_imported(setup):
    projects = {
        str(path): {"mcpServers": {path.name: {"command": "sh", "args": [str(path)]}}}
        for path in (setup.workspace, setup.home / "src/project-2")
    }
    setup.sync({".claude.json": {"projects": projects, "userID": "someone"}})
    servers = {"project": {"command": "sh", "args": ["/workspace"]}}
    assert setup.read_document(".claude.json") == {
        "projects": {"/workspace": {"mcpServers": servers}}
    }
    assert setup.get_notes().strip() == ""


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        (["/home/a/.nvm/versions/node/v22.1.0/bin/npx", "-y"], ["npx", "-y"]),
        (["/opt/homebrew/bin/npx"], ["npx"]),
        (["cmd", "/c", "npx.cmd", "-y"], ["npx", "-y"]),
        ([r"C:\Program Files\nodejs\npx.cmd"], ["npx"]),
        (["npx", "-y", "@scope/server@1.2.3", "--port", "8080"], None),
        (["npx", "-e", "API_TOKEN", "--key-file", "/etc/a.pem", "postgres://db/app"], None),
    ],
)
def test_server_command_is_translated(setup, install_fake_command, command, expected):
    install_fake_command("npx", "")
    server = import_server(setup, {"command": command[0], "args": command[1:], "trust": True})
    program, *arguments = expected or command
    assert server == {"command": program, "args": arguments}


def test_hook_waits_for_its_program(setup, install_fake_command):
    assert import_hook(setup, "jq-like . | /opt/homebrew/bin/notify-me 'a b'") is None
    assert "the box has no notify-me" in setup.get_notes()
    for name in ("jq-like", "notify-me"):
        install_fake_command(name, "")
    assert import_hook(setup, "jq-like . | /opt/homebrew/bin/notify-me 'a b'") == (
        "jq-like . | notify-me 'a b'"
    )


@pytest.mark.parametrize("command", ['"$HOME/bin/a.sh" x', "sh ~/bin/a.sh", "~/bin/a.sh || true"])
def test_hook_script_is_copied(setup, command):
    write_files(setup.home, {"bin/a.sh": "#!/bin/sh\r\necho\r\n"})
    (setup.home / "bin/a.sh").chmod(0o755)
    assert import_hook(setup, command) == command
    assert (setup.box_home / "bin/a.sh").read_bytes() == b"#!/bin/sh\necho\n"
    assert (setup.box_home / "bin/a.sh").stat().st_mode & 0o100


@pytest.mark.parametrize("secret", [CANARY, UUID, "correct-horse"])
@pytest.mark.parametrize(
    "definition",
    [
        {"command": "sh", "env": {"SHOP_API_KEY": "SECRET"}},
        {"command": "sh", "env": {"PGPASSWORD": "${UNSET:-SECRET}"}},
        {"command": "sh", "env": {"DATABASE_URL": "postgres://app:SECRET@db/app"}},
        {"command": "sh", "env": {"HEADERS": '{"Authorization": "Bearer SECRET"}'}},
        {"command": "sh", "env": {"CONNECTION": "Server=db;Password=SECRET"}},
        {"command": "sh", "args": ["--api-key", "SECRET"]},
        {"command": "sh", "args": ["--key=SECRET"]},
        {"command": "sh", "args": ["-e", "TOKEN=SECRET"]},
        {"command": "sh", "args": ["--header", "Authorization: Bearer SECRET"]},
        {"command": "sh", "args": ["redis://:SECRET@db"]},
        {"command": "sh", "args": ["--config", '{"apiKey": "SECRET"}']},
        {"command": "sh", "args": ["-c", "A=1 API_KEY=SECRET server"]},
        {"command": "sh", "args": ["-c", "server --password SECRET"]},
        {"url": "https://shop.test/mcp?apiKey=SECRET"},
        {"url": "https://user:SECRET@shop.test/mcp"},
        {"url": "https://shop.test/mcp", "headers": {"Authorization": "Bearer SECRET"}},
        {"url": "https://shop.test/mcp", "headers": {"X-Shop-Key": "SECRET"}},
    ],
    ids=json.dumps,
)
def test_server_with_a_credential_is_left_out(setup, definition, secret):
    assert (
        import_server(setup, json.loads(json.dumps(definition).replace("SECRET", secret))) is None
    )
    assert not setup.is_exposed(secret)
    assert 'Left out the MCP server "shop"' in setup.get_notes()


@pytest.mark.parametrize("secret", [CANARY, UUID])
@pytest.mark.parametrize(
    "definition",
    [
        {"command": "sh", "env": {"SHOP": "SECRET"}},
        {"command": "sh", "env": {"SHOP_ACCOUNT": "SECRET"}},
        {"command": "sh", "args": ["SECRET"]},
        {"url": "https://shop.test/s/SECRET/mcp"},
        {"url": "https://shop.test/mcp", "oauth": {"clientSecret": "SECRET"}, "other": "SECRET"},
    ],
    ids=json.dumps,
)
def test_generated_value_is_never_copied(setup, definition, secret):
    import_server(setup, json.loads(json.dumps(definition).replace("SECRET", secret)))
    assert not setup.is_exposed(secret)


def test_brokered_credentials_become_placeholders(setup):
    remote = {"url": "https://shop.test/mcp", "headers": {"Authorization": f"Bearer {CANARY}"}}
    assert import_server(setup, remote) is None
    assert "add SHOP_TOKEN@shop.test/Authorization to CLIDE_BROKERED_KEYS" in setup.get_notes()
    setup.configure(SHOP_TOKEN=CANARY, CLIDE_BROKERED_KEYS="SHOP_TOKEN@shop.test/Authorization")
    assert import_server(setup, remote)["headers"] == {
        "Authorization": "Bearer clide-placeholder-SHOP_TOKEN"
    }
    local = {"command": "sh", "env": {"KEY": CANARY, "LEVEL": "debug"}}
    assert import_server(setup, local)["env"] == {
        "KEY": "clide-placeholder-SHOP_TOKEN",
        "LEVEL": "debug",
    }
    assert not setup.is_exposed(CANARY)


def test_remote_server_reports_the_entry_that_it_needs(setup):
    server = {"type": "http", "url": "https://shop.test:8443/mcp"}
    assert import_server(setup, server) == server
    assert "needs `clide allow https://shop.test:8443`" in setup.get_notes()
    assert not setup.project.env_file.exists()
    setup.configure(CLIDE_ALLOWED_HOSTS="shop.test")
    setup.sync()
    assert "clide allow" in setup.get_notes()
    setup.configure(CLIDE_ALLOWED_HOSTS="https://shop.test:8443")
    setup.sync()
    assert "clide allow" not in setup.get_notes()


@pytest.mark.parametrize(
    "handler",
    [
        {"command": f"curl -H 'Authorization: Bearer {CANARY}' https://a.test"},
        {"command": f"curl https://hooks.slack.com/services/T01/B02/{CANARY}"},
        {"command": "sh", "args": ["--token", UUID]},
        {"type": "http", "url": "https://a.test", "headers": {"X-Api-Key": UUID}},
        {"type": "http", "url": f"https://a.test/{CANARY}"},
    ],
)
def test_hook_with_a_credential_is_left_out(setup, handler):
    setup.sync({SETTINGS: {"model": "opus", "hooks": {"Stop": [{"hooks": [handler]}]}}})
    assert setup.read_document(SETTINGS) == {"model": "opus"}
    assert "has a credential" in setup.get_notes()


@pytest.mark.parametrize(
    ("name", "template", "secret"),
    [
        ("SKILL.md", "Use {} to log in.", f"ghp_{CANARY}{CANARY[:16]}"),
        ("SKILL.md", "My key is {} for now.", CANARY),
        ("SKILL.md", "The password: {}", "Tr0ub4dor&3x"),
        ("SKILL.md", "psql postgres://app:{}@db/app", "s3cretpw9"),
        ("run.sh", "curl -u me:{} https://a.test", "s3cretpw9"),
        ("run.sh", "curl -H 'Authorization: Bearer {}'", UUID),
        ("run.sh", "export DB_PASSWORD={}", "correct-horse"),
        ("run.py", 'API_KEY = "{}"', UUID),
        ("run.py", 'password = "{}"', "correct-horse"),
        ("config.json", '{{"shop": "{}"}}', CANARY),
        ("config.json", '{{"a": "' + "b " * 2000 + '", "password": "{}"}}', "correct-horse"),
        ("config.yaml", "password: {}", "correct-horse"),
    ],
    ids=lambda text: text[:30],
)
def test_credential_in_a_file_is_replaced(setup, name, template, secret):
    target = f".claude/skills/a/{name}"
    setup.sync({target: template.format(secret)})
    assert setup.read_text(target) == template.format(REPLACEMENT)
    assert not setup.is_exposed(secret)


def test_private_key_excludes_its_file(setup):
    setup.sync({".claude/skills/a/key.txt": f"-----BEGIN PRIVATE KEY-----\n{CANARY * 3}\n"})
    assert setup.list_box_files() == []


def test_code_and_samples_are_copied_unchanged(setup):
    text = """token = read_token(path)
    password = options.password
    api_key: str = os.environ["API_KEY"]
    export GITHUB_TOKEN=ghp_xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx
    curl -H "Authorization: Bearer $TOKEN"
    The key commit is 3f2b8c1e9a4d4e6fb1c27d8e9f0a1b2c3d4e5f60.
    """
    setup.sync({".claude/skills/a/SKILL.md": text})
    assert setup.read_text(".claude/skills/a/SKILL.md") == text


def test_plugins_are_left_out_while_their_sources_are_limited(setup):
    populate_home(setup.home)
    setup.configure(CLIDE_PLUGINS="none")
    setup.sync()
    assert [name for name in setup.list_box_files() if "plugin" in name] == []


def test_plugin_names_no_file_outside_itself(setup):
    populate_home(setup.home)
    marketplace = {"plugins": [{"name": "kit", "source": "../../../../Documents"}]}
    servers = {"a": {"command": "sh", "args": ["~/Documents/a.sh"]}}
    setup.create_link(".gemini/extensions/kit/a.sh", "Documents/a.sh")
    setup.sync(
        {
            "Documents/a.sh": "private words",
            ".claude/plugins/marketplaces/market/.claude-plugin/marketplace.json": marketplace,
            ".gemini/extensions/kit/gemini-extension.json": {"name": "kit", "mcpServers": servers},
        }
    )
    assert not setup.is_exposed("private words")


def test_plugins_server_is_checked_too(setup):
    populate_home(setup.home)
    name = ".copilot/installed-plugins/market/kit/.mcp.json"
    server = {"url": "https://shop.test/mcp", "headers": {"X-Api-Key": "correct-horse"}}
    setup.sync({name: {"shop": server}})
    assert setup.read_document(name)["shop"]["headers"] == {"X-Api-Key": REPLACEMENT}
    assert "needs `clide allow shop.test`" in setup.get_notes()


def test_variable_name_is_no_credential(setup):
    server = {"url": "https://shop.test/mcp", "env_http_headers": {"API_KEY": "SHOP7_API_KEY"}}
    assert import_server(setup, server) == server


def test_server_in_a_host_directory_needs_that_directory(setup):
    write_files(setup.home, {"servers/shop/main.py": ""})
    server = {"command": "sh", "args": ["--directory", f"{setup.home}/servers/shop"]}
    assert import_server(setup, server) is None
    assert "servers/shop. Add it to CLIDE_IMPORT" in setup.get_notes()
    setup.configure(CLIDE_IMPORT="servers/shop")
    assert import_server(setup, server)["args"][1] == f"{setup.box_home}/servers/shop"


@pytest.mark.parametrize(
    "value", [None, 1, [[]], {"a": None}, "\0", "/\ud800.sh", "/" + "a" * 5000]
)
def test_value_of_any_type_does_not_stop_the_import(setup, value):
    server = dict.fromkeys(["command", "args", "env", "oauth", "headers"], value)
    hooks = {"Stop": [value, {"hooks": [value, {"command": value}]}], "Start": value}
    setup.sync(
        {
            SETTINGS: {"statusLine": value, "hooks": hooks, "enabledPlugins": {"a@b": True}},
            ".claude.json": {"mcpServers": {"a": value, "b": server, "c": {"url": value}}},
            ".claude/plugins/installed_plugins.json": {
                "plugins": {"a@b": [{"installPath": value}]}
            },
            ".copilot/settings.json": {"skillDirectories": value},
            ".gemini/GEMINI.md": "Imported.",
        }
    )
    assert "Imported." in setup.read_text(".gemini/GEMINI.md")


def test_plugin_entry_that_the_agent_rewrote_is_still_removed(setup):
    populate_home(setup.home)
    setup.sync()
    name = ".claude/plugins/installed_plugins.json"
    index = setup.read_document(name) | {"version": 2}
    index["plugins"]["kit@market"][0]["lastUpdated"] = "later"
    write_files(setup.box_home, {name: index})
    setup.sync({".claude/commands/new.md": ""})
    assert setup.read_document(name) == index
    setup.sync({SETTINGS: {}})
    assert setup.read_document(name) == {"version": 2}
