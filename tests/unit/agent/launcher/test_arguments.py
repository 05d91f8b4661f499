import pytest

from clide.agent.launcher.arguments import build_arguments
from clide.catalog import agents
from clide.util.errors import InvalidSettingsError
from tests.paths import PROJECT


def test_every_agent_has_a_descriptor_a_lock_and_a_provider():
    locks = PROJECT.glob("image/agents/*/package-lock.json")
    assert agents.list_agent_names() == sorted(lock.parent.name for lock in locks)
    for agent in map(agents.load_agent, agents.list_agent_names()):
        assert (PROJECT / f"clide/catalog/data/providers/{agent.provider}.toml").exists()
        assert set(agent.modes) <= set(agents.MODES)
        assert bool(agent.why_no_other_mode) == (set(agent.modes) != set(agents.MODES))


@pytest.mark.parametrize(
    ("name", "user_arguments", "added_arguments"),
    [
        ("gemini", [], ["--approval-mode=plan"]),
        ("gemini", ["-p", "mcp"], ["--approval-mode=plan"]),
        ("gemini", ["--", "--yolo"], ["--approval-mode=plan"]),
        ("gemini", ["--yolo"], []),
        ("gemini", ["--approval-mode=default"], []),
        ("gemini", ["mcp", "list"], []),
        ("codex", ["login", "--device-auth"], []),
        ("codex", ["exec", "--help"], []),
        ("codex", ["--version"], []),
    ],
)
def test_mode_is_added_only_to_session_without_mode_flag(name, user_arguments, added_arguments):
    assert (
        build_arguments(agents.load_agent(name), "plan", user_arguments)
        == added_arguments + user_arguments
    )


@pytest.mark.parametrize(
    "user_arguments", [["exec", "hi"], ["exec", "--skip-git-repo-check", "hi"]]
)
def test_subcommand_flag_is_added_once(user_arguments):
    arguments = build_arguments(agents.load_agent("codex"), "bypassPermissions", user_arguments)
    assert arguments == ["exec", "--skip-git-repo-check", "hi"]


def test_subcommand_is_found_after_flags():
    leading_arguments = ["--search", "-C", "login", "--model=e", "exec"]
    arguments = build_arguments(
        agents.load_agent("codex"), "bypassPermissions", [*leading_arguments, "hi"]
    )
    assert arguments == [*leading_arguments, "--skip-git-repo-check", "hi"]


def test_unknown_mode_error_lists_valid_modes():
    with pytest.raises(
        InvalidSettingsError, match=r'"yolo\\n" is not a mode. Choose from default, plan, '
    ):
        build_arguments(agents.load_agent("claude"), "yolo\n", [])
