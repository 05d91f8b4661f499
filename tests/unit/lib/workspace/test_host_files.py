import pytest

from clide.lib.workspace.host_files import changes_executable_part, classify_host_file


@pytest.mark.parametrize(
    ("path", "category"),
    [
        (".vscode/tasks.json", "an editor task"),
        ("web/.VSCode/Tasks.json", "an editor task"),
        (".vscode", "editor settings"),
        ("a\n\udcff/.envrc", "a shell's settings for this directory"),
        (".mcp.json", "an agent's MCP servers"),
        (".claude/settings.local.json", "an agent's settings"),
        (".codex/config.toml", "an agent's settings"),
        (".devcontainer/x/devcontainer.json", "a dev container"),
        (".github/workflows/ci.yml", "a CI job"),
        (".husky/pre-commit", "a git hook manager's script"),
        ("packages/a/package.json", "package scripts"),
        ("GNUmakefile", "a Makefile"),
        ("src/main.py", None),
        ("docs/Makefile.md", None),
        ("not.envrc", None),
        (".github/CODEOWNERS", None),
    ],
)
def test_classify_host_file_returns_category(path, category):
    assert classify_host_file(path) == category


@pytest.mark.parametrize(
    ("path", "before", "after", "expected"),
    [
        ("package.json", b'{"version": "1"}', b'{"version": "2"}', False),
        ("package.json", b"", b'{"scripts": {}}', False),
        ("a/package.json", b"{}", b'{"scripts": {"prepare": "x"}}', True),
        ("package.json", b"{}", b"[", True),
        ("package.json", b"{}", b"[]", True),
        ("pyproject.toml", b"", b"[project]\nname = 'a'", False),
        ("pyproject.toml", b"", b"[build-system]\nbackend-path = ['.']", True),
        ("Makefile", b"a:", b"b:", True),
    ],
)
def test_changes_executable_part_ignores_other_fields(path, before, after, expected):
    assert changes_executable_part(path, before, after) == expected
