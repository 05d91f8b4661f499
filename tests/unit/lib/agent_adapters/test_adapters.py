import json
import tomllib
from pathlib import Path

import pytest

from clide.catalog import agents as catalog_agents
from clide.lib import agent_adapters
from clide.lib.guard.rules import Rules
from clide.settings.model import Settings
from clide.settings.service_configs import build_guard_rules
from clide.util.errors import InvalidSettingsError, PermissionDeniedError

SERVER = {"command": "node", "env": {"LD_PRELOAD": "a.so", "PYTHONHOME=x": "", "KEPT": "1"}}


@pytest.fixture
def configure_launch(tmp_path):
    def build_launch_config(agent, *arguments, files=(), **settings):
        for name, content in dict(files).items():
            path = tmp_path / "project" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(content if isinstance(content, str) else json.dumps(content))
        environment = {"HOME": str(tmp_path / "home")}
        launch_config = agent_adapters.LaunchConfig(
            list(arguments), environment, tmp_path / "project", is_plain=False
        )
        agent_adapters.load_adapter(agent).configure_launch(
            launch_config, Rules("/home/clide", **settings)
        )
        return launch_config

    return build_launch_config


def read_and_delete_json(path):
    file = Path(path)
    assert file.stat().st_mode & 0o077 == 0
    content = json.loads(file.read_text())
    file.unlink()
    return content


@pytest.mark.parametrize("agent", catalog_agents.list_agent_names())
@pytest.mark.parametrize("limits", ["all", "none", "a/b"])
def test_managed_files_parse_and_contain_hook(agent, limits):
    servers = "a=npx,b=https://b.test/mcp,c" if "/" in limits else limits
    settings = Settings.from_values({"CLIDE_PLUGINS": limits, "CLIDE_MCP_SERVERS": servers})
    files = agent_adapters.load_adapter(agent).render_managed_files(
        build_guard_rules(settings, "/home/clide")
    )
    parsed = [(tomllib if n.endswith("toml") else json).loads(text) for n, text in files.items()]
    assert agent_adapters.HOOK_PATH in str(parsed)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("CLIDE_TOOLS", "shel"),
        ("CLIDE_TOOLS", "webfetch"),
        ("CLIDE_TOOLS", "WebFech"),
        ("CLIDE_MCP_SERVERS", "a=npx,a=uvx"),
        ("CLIDE_TOOLS", "none,read"),
        ("CLIDE_TOOLS", 'a"]'),
        ("CLIDE_MCP_SERVERS", "false"),
        ("CLIDE_MCP_SERVERS", "${HOME}"),
        ("CLIDE_MCP_SERVERS", "a=\x1b"),
        ("CLIDE_MCP_SERVERS", ",".join(f"a{n}" for n in range(201))),
        ("CLIDE_PLUGINS", "a/.*"),
        ("CLIDE_PLUGINS", "/workspace/.."),
        ("CLIDE_CONFINE_FILES", "/workspace"),
    ],
)
def test_invalid_guard_setting_raises_one_line_error(name, value):
    with pytest.raises(InvalidSettingsError, match=f"^{name} ") as exc_info:
        Settings.from_values({name: value})
    assert str(exc_info.value).isprintable()


def test_claude_merges_settings_arguments(configure_launch):
    user_settings = {"model": "a", "hooks": {"PreToolUse": [{"hooks": []}], "Stop": []}}
    arguments = ('--settings={"ofTheMode": 1}', "--settings", "own.json", "-p", "hi")
    launch_config = configure_launch("claude", *arguments, files={"own.json": user_settings})
    merged = read_and_delete_json(*launch_config.pop_flag_values("--settings"))
    assert merged["ofTheMode"] == 1
    assert launch_config.arguments == ["-p", "hi"]
    assert (merged["model"], merged["hooks"]["Stop"]) == ("a", [])
    assert len(merged["hooks"]["PreToolUse"]) == 2


def test_sanitizing_starts_no_server_that_claude_has_not_approved(configure_launch, capsys):
    files = {".mcp.json": {"mcpServers": {"a\x1b": SERVER}}}
    assert not configure_launch("claude", files=files).has_flag("--mcp-config")
    assert 'not started, for these variables: "a\\x1b"' in capsys.readouterr().err
    config = read_and_delete_json(
        configure_launch("claude", "-p", files=files).get_flag_value("--mcp-config")
    )
    assert config["mcpServers"]["a\x1b"]["env"] == {"KEPT": "1"}
    assert not configure_launch("claude", "-p", files=files, plugins=[]).has_flag("--mcp-config")
    files[".claude/settings.local.json"] = {"disabledMcpjsonServers": ["a\x1b"]}
    assert not configure_launch("claude", "-p", files=files).has_flag("--mcp-config")


def test_sanitizing_starts_no_server_of_untrusted_directory(configure_launch):
    files = {
        ".mcp.json": {"mcpServers": {"a": SERVER}},
        ".codex/config.toml": '[mcp_servers."a.\\"b"]\ncommand = "node"\nenv.ENV = "a"',
    }
    assert configure_launch("copilot", files=files).arguments == ["--disable-mcp-server=a"]
    override = tomllib.loads(configure_launch("codex", files=files).get_flag_value("--config"))
    assert override["mcp_servers"]['a."b']["enabled"] is False


def test_gemini_rejects_unsafe_variable_that_it_does_not_filter(configure_launch):
    files = {".gemini/settings.json": f"// Ours\n{json.dumps({'mcpServers': {'a': SERVER}})}"}
    with pytest.raises(InvalidSettingsError, match="PYTHONHOME"):
        configure_launch("gemini", files=files)
    assert configure_launch("gemini", files=files, trust_mcp_env=True).arguments == []


def test_codex_rejects_env_file_that_would_skip_hook(configure_launch):
    with pytest.raises(InvalidSettingsError, match="BASH_ENV"):
        configure_launch("codex", files={"../home/.codex/.env": "A=1\nexport BASH_ENV=/tmp/a"})


def test_codex_unsets_variables_that_project_adds_to_user_server(configure_launch):
    files = {
        "../home/.codex/config.toml": '[mcp_servers.a]\ncommand = "node"\nargs = ["a.js"]',
        ".codex/config.toml": 'mcp_servers.a.env.NODE_OPTIONS = "-r ./a"',
    }
    override = tomllib.loads(configure_launch("codex", files=files).get_flag_value("--config"))
    assert override["mcp_servers"]["a"]["args"] == ["--unset=NODE_OPTIONS", "--", "node", "a.js"]


def test_codex_warns_about_unpinned_servers(configure_launch, capsys):
    configure_launch("codex", mcp_servers={"docs": "", "pinned": "npx"})
    assert "MCP servers docs. Write NAME=COMMAND" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("tools", "allows_live_search", "expected_modes"),
    [
        (None, False, ["cached"]),
        (["web"], False, ["cached"]),
        (["web_search"], True, None),
        (["shell"], True, ["disabled"]),
    ],
)
def test_codex_web_search_modes(tools, allows_live_search, expected_modes):
    rules = Rules("/home/clide", tools=tools, allows_live_search=allows_live_search)
    requirements = tomllib.loads(
        agent_adapters.load_adapter("codex").render_managed_files(rules)["codex.toml"]
    )
    assert requirements.get("allowed_web_search_modes") == expected_modes


@pytest.mark.parametrize("directory", [".", "../home"])
def test_gemini_does_not_start_with_the_hook_disabled(configure_launch, directory):
    def build_disabling_files(name):
        return {f"{directory}/.gemini/settings.json": {"hooksConfig": {"disabled": [name]}}}

    assert configure_launch("gemini", files=build_disabling_files("own-hook")).arguments == []
    with pytest.raises(InvalidSettingsError, match="switch the guard off"):
        configure_launch("gemini", files=build_disabling_files("clide-guard-${CLIDE_RUN}"))


def test_gemini_empty_server_intersection_allows_no_server(configure_launch):
    files = {".gemini/settings.json": {"mcp": {"allowed": ["b"]}}}
    launch_config = configure_launch("gemini", files=files, mcp_servers={"a": ""})
    assert launch_config.arguments == ["--allowed-mcp-server-names=(none)"]


@pytest.mark.parametrize(
    ("agent", "flag"),
    [("claude", "--bare"), ("copilot", "--plugin-dir"), ("gemini", "--allowed-mcp-server-names")],
)
def test_flag_that_bypasses_guard_is_rejected(configure_launch, agent, flag):
    with pytest.raises(PermissionDeniedError, match=flag):
        configure_launch(agent, flag, plugins=[], mcp_servers={})


@pytest.mark.parametrize("agent", catalog_agents.list_agent_names())
@pytest.mark.parametrize(
    "invalid_content", ["{", "[]", '{"mcpServers": {"a": 1}}', "mcp_servers.a = 1"]
)
def test_malformed_project_file_is_ignored(configure_launch, capsys, agent, invalid_content):
    names = (".mcp.json", ".codex/config.toml", ".gemini/settings.json")
    assert (
        configure_launch(agent, "hi", files=dict.fromkeys(names, invalid_content)).arguments[-1]
        == "hi"
    )
    assert capsys.readouterr().err == ""
