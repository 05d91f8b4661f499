import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from clide.agent.launcher.main import prepare_home
from clide.catalog import agents

OWN_LOGIN_VARIABLES = {"CLIDE_OWN_LOGIN": "github,openai"}


@pytest.fixture
def home(tmp_path, monkeypatch):
    home = tmp_path / "home"
    (home / ".codex").mkdir(parents=True)
    monkeypatch.setenv("HOME", str(home))
    return home


def prepare_agent_home(home, name, instructions_text=b"In a box.\n", **variables):
    prepare_home(agents.load_agent(name), {"HOME": str(home), **variables}, instructions_text)


def test_seeds_add_missing_keys_and_keep_existing_values(home):
    user_settings = {
        "hasCompletedOnboarding": False,
        "customApiKeyResponses": {"approved": ["a"]},
        "b": 1,
    }
    (home / ".claude.json").write_text(json.dumps(user_settings))
    (home / ".claude.json").chmod(0o640)
    prepare_agent_home(home, "claude", ANTHROPIC_API_KEY="x" * 30 + "y")
    assert json.loads((home / ".claude.json").read_text()) == user_settings | {
        "customApiKeyResponses": {"approved": ["a", "x" * 19 + "y"]},
        "projects": {"/workspace": {"hasTrustDialogAccepted": True}},
    }
    assert (home / ".claude.json").stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize("content", [b'{"a": ', b"// mine\n{}", b"[]", b"null", b"\xff\xfe\xfd"])
def test_settings_file_that_is_not_a_json_object_is_unchanged(home, content):
    (home / ".claude.json").write_bytes(content)
    prepare_agent_home(home, "claude")
    assert (home / ".claude.json").read_bytes() == content


def test_second_launch_writes_nothing(home):
    def prepare_and_stat_files():
        for name in agents.list_agent_names():
            prepare_agent_home(home, name)
        return {path: (path.stat().st_ino, path.stat().st_mtime_ns) for path in home.rglob("*")}

    assert prepare_and_stat_files() == prepare_and_stat_files()


def test_concurrent_launches_keep_every_update(home):
    keys = [f"key-{number}" for number in range(40)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda key: prepare_agent_home(home, "claude", ANTHROPIC_API_KEY=key), keys))
    seeded = json.loads((home / ".claude.json").read_text())
    assert sorted(seeded["customApiKeyResponses"]["approved"]) == sorted(keys)


def test_config_directory_variable_is_honored(home):
    prepare_agent_home(home, "claude", CLAUDE_CONFIG_DIR=str(home / "moved"))
    created_names = {path.name for path in (home / "moved").iterdir()}
    assert created_names == {".claude.json", "settings.json", "CLAUDE.md", "plugins"}


@pytest.mark.parametrize("name", ["AGENTS.md", "AGENTS.override.md"])
def test_instructions_block_is_updated_and_user_text_is_kept(home, name):
    file = home / ".codex" / name
    file.write_text("Before.")
    prepare_agent_home(home, "codex", b"Old.")
    file.write_text(file.read_text() + "After.")
    prepare_agent_home(home, "codex", b"New \\1.")
    lines = [line for line in file.read_text().splitlines() if not line.startswith("<!--")]
    assert lines == ["Before.", "", "New \\1.", "After."]


def test_block_without_end_marker_keeps_user_text(home):
    file = home / ".codex/AGENTS.md"
    prepare_agent_home(home, "codex")
    file.write_text(file.read_text().replace("<!-- clide: end -->", "Mine."))
    prepare_agent_home(home, "codex")
    prepare_agent_home(home, "codex")
    assert "Mine." in file.read_text()


def test_symlink_within_home_is_preserved(home):
    (home / ".codex/AGENTS.md").symlink_to(home / "shared.md")
    prepare_agent_home(home, "codex")
    assert "In a box." in (home / "shared.md").read_text()


@pytest.mark.parametrize(("link", "target"), [(".gemini/GEMINI.md", "GEMINI.md"), (".gemini", "")])
def test_symlink_into_project_is_not_followed(home, tmp_path, capsys, link, target):
    project = tmp_path / "project"
    project.mkdir()
    (project / "GEMINI.md").write_text("Mine.")
    (home / link).parent.mkdir(exist_ok=True)
    (home / link).symlink_to(project / target)
    prepare_agent_home(home, "gemini")
    assert (project / "GEMINI.md").read_text() == "Mine."
    assert [file.name for file in project.iterdir()] == ["GEMINI.md"]
    lines = capsys.readouterr().err.splitlines()
    assert lines
    assert all("points outside the home directory" in line for line in lines)


def test_own_login_removes_placeholder_file(home):
    prepare_agent_home(home, "codex", OPENAI_API_KEY="placeholder")
    assert json.loads((home / ".codex/auth.json").read_text())["OPENAI_API_KEY"] == "placeholder"
    prepare_agent_home(home, "codex", **OWN_LOGIN_VARIABLES)
    assert not (home / ".codex/auth.json").exists()


def test_placeholder_login_preserves_real_logins(home):
    file = home / ".codex/auth.json"
    for login in ("first", "second"):
        file.write_text(login)
        prepare_agent_home(home, "codex", OPENAI_API_KEY="placeholder")
        assert "placeholder" in file.read_text()
    prepare_agent_home(home, "codex", **OWN_LOGIN_VARIABLES)
    prepare_agent_home(home, "codex", **OWN_LOGIN_VARIABLES)
    assert {path.name: path.read_text() for path in file.parent.glob("auth*")} == {
        "auth.json": "second",
        "auth.json.own-1": "first",
    }
