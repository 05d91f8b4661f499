import shlex

import pytest

from clide.agent.headless import usage, working_directory
from clide.catalog import agents
from clide.lib.agent_adapters import headless, load_adapter
from clide.util.errors import InvalidInputError


@pytest.mark.parametrize("agent", agents.list_agent_names())
def test_headless_arguments_contain_no_mode_flag(agent):
    flags = {
        argument.partition("=")[0]
        for argument in load_adapter(agent).Session(None).build_arguments()
    }
    assert flags.isdisjoint(agents.load_agent(agent).mode_flags)


@pytest.mark.parametrize("prompt", ["/clear", "!id", " \n/clear", "\ufeff/clear", "#a", "-h"])
def test_escape_prompt_prefixes_command_like_text(prompt):
    assert headless.escape_prompt(prompt) == f"Message:\n{prompt}"


@pytest.mark.parametrize(
    "directory", ["..", "out", "/", "../work-2", "file", "absent", "a\0", "\ud800"]
)
def test_enter_directory_rejects_path_outside_workspace(tmp_path, monkeypatch, directory):
    monkeypatch.chdir(tmp_path)
    for name in ("work/..a", "work-2"):
        (tmp_path / name).mkdir(parents=True)
    (tmp_path / "work/out").symlink_to("../work-2")
    (tmp_path / "work/file").touch()
    assert working_directory.enter_directory(str(tmp_path / "work"), "./..a/") == "..a"
    with pytest.raises(InvalidInputError, match="not a directory inside"):
        working_directory.enter_directory(str(tmp_path / "work"), directory)


def test_turn_usage_excludes_earlier_turns(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    totals = [("a", 0.1), ("a", 0.3), ("b", 1), ("a", 0.05)]
    turn_costs = [
        usage.compute_turn_usage(name, {"cost_usd": cost})["cost_usd"] for name, cost in totals
    ]
    assert turn_costs == [0.1, 0.2, 1, 0.05]


@pytest.mark.parametrize(
    ("command", "expected_arguments"),
    [
        ("clide post 'a; $(b)\n`c`'\n", ["post", "a; $(b)\n`c`"]),
        ('clide post "it\'s done!"', ["post", "it's done!"]),
        ("clide  post --file=out/é.pdf", ["post", "--file=out/é.pdf"]),
        ("clide request db:5432 --reason ''", ["request", "db:5432", "--reason", ""]),
    ],
)
def test_preapproved_command_gets_absolute_path_and_same_arguments(command, expected_arguments):
    assert shlex.split(headless.normalize_preapproved_command(command)) == [
        "/usr/local/bin/clide",
        *expected_arguments,
    ]


@pytest.mark.parametrize(
    "command",
    [
        *(f"clide post a{rest}" for rest in (";b", " && b", "|b", "\nb", " >b", " <(b)", " &")),
        *(
            f"clide post {argument}"
            for argument in ("$(b)", '"$B"', '"`b`"', "*", "~", "\\'a';b", "'a")
        ),
        *("A=b clide post a", "./clide post a", "clide poster", "clide blocked", "b\nclide post"),
        pytest.param("clide post " + "a " * 100_000 + ";", id="long"),
    ],
)
def test_command_with_shell_syntax_is_not_preapproved(command):
    assert headless.normalize_preapproved_command(command) is None
