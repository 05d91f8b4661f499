"""Which files cross into the box, and what a later import does to them."""

import os
import shutil
from pathlib import Path

import pytest

from clide.agent.launcher.home_files import update_instructions
from clide.host.cli import projects
from clide.host.cli.imports import file_export, refresh, store
from clide.host.cli.imports.host_files import HostFiles, RejectedFileError
from clide.settings.model import Settings
from clide.util.errors import InvalidSettingsError
from tests.host_home import CANARY, populate_home, write_files

SKILL = ".claude/skills/review/SKILL.md"


def test_tests_never_import_the_real_home(tmp_path_factory):
    home = Path(store._build_environment(["CODEX_HOME"])["HOME"])
    assert home.is_relative_to(tmp_path_factory.getbasetemp())


def test_whole_home_is_imported_without_credentials_or_host_writes(setup):
    populate_home(setup.home)
    setup.configure(CLIDE_IMPORT=".bashrc")
    versions = {path: refresh.get_path_version(path) for path in setup.home.rglob("*")}
    setup.sync()
    assert {path: refresh.get_path_version(path) for path in setup.home.rglob("*")} == versions
    assert not setup.is_exposed(CANARY)
    assert not setup.is_exposed(f"{setup.home}/")
    assert {
        ".agents/skills/codex-skill/SKILL.md",
        ".claude/plugins/cache/market/kit/1.0.0/skills/claude-plugin-skill/SKILL.md",
        ".codex/skills/kit@market/codex-plugin-skill/SKILL.md",
        ".copilot/installed-plugins/market/kit/plugin.json",
        ".gemini/skills/gemini-plugin-skill/SKILL.md",
        ".local/share/clide/shell/.bashrc",
        "notes/style.md",
        "tools/server.py",
    } <= set(setup.list_box_files())


def test_turning_it_off_removes_everything_but_the_boxs_own_content(setup):
    populate_home(setup.home)
    own_files = {".codex/config.toml": '# Mine.\nmodel = "own"\n', ".claude/CLAUDE.md": "Own.\n"}
    write_files(setup.box_home, own_files)
    setup.sync()
    assert "# Mine." in setup.read_text(".codex/config.toml")
    update_instructions(str(setup.box_home / ".codex/AGENTS.md"), b"The box's block.")
    setup.configure(CLIDE_IMPORT="none")
    setup.sync()
    assert {name: setup.read_text(name).strip() for name in setup.list_box_files()} == {
        name: text.strip() for name, text in own_files.items()
    }


def test_empty_home_exports_nothing_and_prints_nothing(setup, capsys):
    setup.sync()
    assert (list(setup.box_home.iterdir()), capsys.readouterr().err) == ([], "")


def test_unchanged_inputs_are_not_exported_again(setup, monkeypatch):
    setup.sync({SKILL: "one", ".claude.json": {"theme": "dark", "numStartups": 9}})
    write_files(setup.home, {".claude.json": {"theme": "dark", "numStartups": 10}})
    monkeypatch.setattr(store, "update_export", lambda *_: pytest.fail("exported again"))
    assert refresh.refresh_export(setup.project) is False


def test_host_edits_additions_and_deletions_arrive(setup):
    setup.sync({SKILL: "one"})
    setup.sync({SKILL: "second", ".claude/commands/new.md": "new"})
    assert (setup.read_text(SKILL), setup.read_text(".claude/commands/new.md")) == ("second", "new")
    shutil.rmtree(setup.home / ".claude/skills")
    setup.sync()
    assert setup.list_box_files() == [".claude/commands/new.md"]
    assert not (setup.box_home / ".claude/skills").exists()


def test_edit_in_the_box_is_kept_until_the_file_is_deleted_there(setup):
    setup.sync({SKILL: "one"})
    write_files(setup.box_home, {SKILL: "edited"})
    setup.sync({SKILL: "second"})
    assert setup.read_text(SKILL) == "edited"
    assert f"Kept the box's own version of ~/{SKILL}" in setup.get_notes()
    (setup.box_home / SKILL).unlink()
    setup.sync()
    assert setup.read_text(SKILL) == "second"
    write_files(setup.box_home, {SKILL: "edited"})
    (setup.home / SKILL).unlink()
    setup.sync()
    assert setup.read_text(SKILL) == "edited"


def test_deleted_agent_directory_is_imported_again(setup):
    setup.sync({SKILL: "one", ".claude/settings.json": {"model": "opus"}})
    shutil.rmtree(setup.box_home / ".claude")
    setup.sync()
    assert setup.list_box_files() == [".claude/settings.json", SKILL]


def test_instructions_share_a_file_with_the_boxs_block_and_its_own_text(setup):
    name = ".claude/CLAUDE.md"
    write_files(setup.box_home, {name: "Own text.\n"})
    update_instructions(str(setup.box_home / name), b"Box text.")
    setup.sync({name: "First."})
    setup.sync({name: "The second."})
    lines = [line for line in setup.read_text(name).split("\n") if line and line[0] != "<"]
    assert lines == ["The second.", "Own text.", "Box text."]
    write_files(setup.box_home, {name: setup.read_text(name).replace("second", "edited")})
    setup.sync({name: "Third."})
    assert "The edited." in setup.read_text(name)


def test_includes_are_copied_recursively_but_not_from_code(setup, tmp_path):
    outside = tmp_path.resolve() / "team.md"
    text = f"@~/a.md `@~/code.md` @{outside} @{setup.workspace}/README.md @someone\n"
    files = {"a.md": "See @b.md.", "b.md": "@a.md", "code.md": "", outside: "Team."}
    setup.sync(files | {".claude/CLAUDE.md": text, "src/project/README.md": ""})
    outside_copy = f".local/share/clide/outside{outside}"
    assert setup.list_box_files() == [".claude/CLAUDE.md", outside_copy, "a.md", "b.md"]
    box_home = setup.box_home
    assert (
        f"@{box_home}/a.md `@~/code.md` @{box_home}/{outside_copy} @/workspace/README.md @someone"
    ) in setup.read_text(".claude/CLAUDE.md")


def test_relocated_directory_is_imported_to_the_default_one(setup, monkeypatch):
    monkeypatch.delenv(refresh.HOME_VARIABLE)
    monkeypatch.setenv("HOME", str(setup.home))
    for name in ("CODEX_HOME", "COPILOT_HOME", "GEMINI_CLI_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(setup.home / ".config/claude"))
    setup.sync(
        {
            ".config/claude/commands/a.md": "Run ~/.config/claude/hooks/a.sh",
            ".config/claude/.claude.json": {"theme": "light"},
            ".claude/commands/unused.md": "",
        }
    )
    assert setup.list_box_files() == [".claude.json", ".claude/commands/a.md"]
    assert setup.read_text(".claude/commands/a.md") == f"Run {setup.box_home}/.claude/hooks/a.sh"


@pytest.mark.parametrize(
    ("link", "target"),
    [
        (".claude", "dotfiles/.claude"),
        (".claude/skills", "dotfiles/.claude/skills"),
        (".claude/skills/review", "dotfiles/.claude/skills/review"),
        (SKILL, f"dotfiles/{SKILL}"),
    ],
)
def test_symlinked_dotfiles_are_copied(setup, link, target):
    setup.create_link(link, target)
    setup.sync({f"dotfiles/{SKILL}": "linked"})
    assert setup.read_text(SKILL) == "linked"
    setup.sync({f"dotfiles/{SKILL}": "and edited"})
    assert setup.read_text(SKILL) == "and edited"


@pytest.mark.parametrize(
    ("link", "target"),
    [
        (".claude/CLAUDE.md", ".ssh/config"),
        (".claude/CLAUDE.md", ".codex/auth.json"),
        (".claude/skills", ".ssh"),
        (".claude/skills", "."),
        (".claude/skills", ".codex"),
        (".claude/commands/a.md", "private-dotfiles/aws/notes.md"),
        (".claude/skills/review/diary.txt", "Documents/diary.txt"),
        (".claude/skills/review/Documents", "Documents"),
        (".claude/skills/Documents", "Documents"),
        (".claude/skills/loop", ".claude/skills/loop"),
    ],
)
def test_symlink_brings_in_no_private_file(setup, link, target):
    names = (
        ".ssh/config",
        ".codex/auth.json",
        "private-dotfiles/aws/notes.md",
        "Documents/diary.txt",
    )
    setup.create_link(".aws", "private-dotfiles/aws")
    setup.create_link(link, target)
    setup.sync(dict.fromkeys(names, "private words"))
    assert not setup.is_exposed("private words")
    assert "Left out ~/.claude/" in setup.get_notes()


def test_project_is_read_but_its_links_and_references_are_not_followed(setup):
    setup.create_link(".claude", "src/project/claude")
    setup.create_link("src/project/claude/commands", "Documents")
    hooks = {"Stop": [{"hooks": [{"command": "cat ~/Documents/a.sh"}]}]}
    setup.sync(
        {
            "Documents/a.md": "private words",
            "Documents/a.sh": "private words",
            "src/project/claude/CLAUDE.md": "Shared. @~/Documents/a.md",
            "src/project/claude/settings.json": {"hooks": hooks},
        }
    )
    assert "Shared." in setup.read_text(".claude/CLAUDE.md")
    assert not setup.is_exposed("private words")
    assert "an agent could have created" in setup.get_notes()


@pytest.mark.parametrize(("workspace", "mount"), [("src/other", "data"), ("data", "src/other")])
def test_link_that_another_box_can_write_is_not_followed(setup, workspace, mount):
    other = projects.Project(projects.get_projects_directory() / "other")
    projects.save_record(other, setup.home / workspace, {str(setup.home / mount): True})
    setup.create_link(".claude/commands", "src/other/commands")
    setup.create_link("src/other/commands", "Documents")
    setup.sync({"Documents/a.md": "private words"})
    assert not setup.is_exposed("private words")


def test_directory_replaced_by_a_link_after_the_check_is_not_read(setup):
    write_files(setup.home, {"src/project/skill/a.md": "", "Documents/a.md": "private words"})
    host = HostFiles(setup.home, [setup.workspace], [])
    real_path = host.resolve_path(setup.workspace / "skill/a.md")
    shutil.rmtree(setup.workspace / "skill")
    setup.create_link("src/project/skill", "Documents")
    with pytest.raises(RejectedFileError, match="cannot be read"):
        host.read_file(real_path, 100)


def test_link_in_the_boxs_home_does_not_redirect_a_write(setup):
    (setup.box_home / ".claude").symlink_to(setup.workspace)
    setup.sync({SKILL: "one"})
    assert list(setup.workspace.iterdir()) == []
    assert "A symlink points outside the home directory" in setup.get_notes()


def test_special_large_and_binary_files_are_reported(setup, monkeypatch):
    monkeypatch.setattr(file_export, "MAX_FILE_BYTES", 1 << 20)
    contents = {"large.md": "a" * ((1 << 20) + 1), "a.db": b"\0", "a.png": b"\0", "ok.md": ""}
    write_files(setup.home / ".claude/commands", contents)
    os.mkfifo(setup.home / ".claude/commands/pipe.md")
    setup.sync()
    assert setup.list_box_files() == [".claude/commands/a.png", ".claude/commands/ok.md"]
    for cause in ("larger than 1 MiB", "not a regular file", "a binary file"):
        assert cause in setup.get_notes()


def test_path_limit_stops_the_import(setup, monkeypatch):
    monkeypatch.setattr(file_export, "MAX_PATH_COUNT", 3)
    setup.sync({f".claude/commands/{index}.md": "" for index in range(9)})
    assert len(setup.list_box_files()) == 2
    assert "over 3 paths" in setup.get_notes()


def test_setting_adds_and_excludes_paths(setup):
    setup.configure(CLIDE_IMPORT="~/.config/nvim, .vimrc .missing !.codex !.claude/skills/review")
    names = (".config/nvim/init.lua", ".vimrc", ".codex/AGENTS.md", SKILL, ".zshrc")
    setup.sync(dict.fromkeys(names, "text"))
    assert setup.list_box_files() == [".config/nvim/init.lua", ".vimrc"]
    assert "~/.missing: it does not exist" in setup.get_notes()


@pytest.mark.parametrize(
    "name",
    [".ssh/config", ".netrc", ".npmrc", ".gitconfig", ".local/bin/claude", ".codex/auth.json"],
)
def test_setting_cannot_add_a_login_or_a_managed_file(setup, name):
    setup.configure(CLIDE_IMPORT=name)
    setup.sync({name: "text"})
    assert setup.list_box_files() == []
    assert f"Left out ~/{name}" in setup.get_notes()


@pytest.mark.parametrize("value", ["/etc/passwd", "../a", "~", ".", "none .bashrc", ".config/*"])
def test_invalid_setting_is_rejected(value):
    with pytest.raises(InvalidSettingsError, match=r"^CLIDE_IMPORT .* Write"):
        Settings.from_values({"CLIDE_IMPORT": value})


def test_each_note_is_printed_once_and_escaped(setup, capsys):
    setup.sync({".claude/skills/\x1b[2J/.env": ""})
    assert r"Left out ~/.claude/skills/\x1b[2J/.env" in capsys.readouterr().err
    setup.sync({SKILL: "one"})
    assert capsys.readouterr().err == ""
