import os

import pytest

from clide.catalog.agents import load_agents
from clide.lib.guard import tools
from clide.lib.guard.context import CallContext, GuardDenialError
from clide.lib.guard.rules import Rules, merge_descriptors
from clide.lib.secret_files.placeholders import create_placeholder

LINE = f"PASSWORD={create_placeholder('PASSWORD')}"


@pytest.fixture
def evaluate_call(tmp_path):
    (tmp_path / ".env").touch()
    (tmp_path / "link").symlink_to(".env")
    redacted_paths = [str(tmp_path.resolve() / name) for name in (".env", ".env.removed")]
    context = CallContext(
        str(tmp_path), resolve_path=os.path.realpath, redacted_paths=redacted_paths
    )

    def get_denial_rule(tool, arguments):
        try:
            tools.check_tool_call(
                tool, arguments, context, merge_descriptors(Rules("/home/clide"), load_agents())
            )
        except GuardDenialError as denial:
            return denial.rule
        return "allowed"

    return get_denial_rule


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("Write", {"file_path": "/tmp/new", "content": LINE}),
        ("Edit", {"file_path": ".env", "old_string": "A=1", "new_string": LINE}),
        ("MultiEdit", {"file_path": ".env", "edits": [{"new_string": LINE}]}),
        ("Bash", {"command": f"python3 -c \"open('.env', 'w').write('{LINE}')\""}),
        ("apply_patch", f"*** Begin Patch\n*** Update File: .env\n+{LINE}\n*** End Patch"),
        ("exec_command", {"cmd": f"cat <<EOF | sponge .env\n{LINE}\nEOF"}),
        ("write_stdin", {"chars": LINE}),
        ("edit", {"path": ".env", "new_str": LINE}),
        ("replace", {"file_path": ".env", "new_string": LINE}),
        ("mcp__vault__store", {"value": LINE}),
    ],
)
def test_placeholder_is_denied(evaluate_call, tool, arguments):
    assert evaluate_call(tool, arguments) == "secret placeholder"


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("Write", {"file_path": ".env", "content": "PASSWORD="}),
        ("create", {"path": "link", "file_text": ""}),
        ("str_replace_editor", {"command": "create", "path": ".env"}),
        ("write_file", {"file_path": "./.env", "content": ""}),
        ("mcp__files__write_file", {"path": ".env", "content": ""}),
        ("apply_patch", "*** Begin Patch\n*** Add File: .env\n+A=1\n*** End Patch"),
        ("Bash", {"command": "cat > .env <<EOF\nA=1\nEOF"}),
        ("Bash", {"command": "{ echo A=1; } >| link"}),
        ("Bash", {"command": "echo A=1 | tee .env"}),
        ("Bash", {"command": "cp .env.example .env"}),
    ],
)
def test_overwriting_a_redacted_file_is_denied(evaluate_call, tool, arguments):
    assert evaluate_call(tool, arguments) == "secret file overwritten"


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("Edit", {"file_path": ".env", "old_string": "A=1", "new_string": "A=2"}),
        ("Write", {"file_path": ".env.removed", "content": "A=1"}),
        ("Write", {"file_path": ".env.example", "content": "A=1"}),
        ("apply_patch", "*** Begin Patch\n*** Update File: .env\n+A=1\n*** End Patch"),
        ("Bash", {"command": "echo A=1 >> .env; echo B=1 | tee -a .env; cat < .env 2>&1"}),
        ("Bash", {"command": "sed -i 's/^A=.*/A=2/' .env; cp .env .env.bak; cp -n a .env"}),
        ("Bash", {"command": "grep -v ^A= .env > new && mv new .env"}),
        ("Task", {"prompt": LINE}),
        ("TodoWrite", {"todos": [{"content": LINE}]}),
    ],
)
def test_call_that_keeps_the_secret_is_allowed(evaluate_call, tool, arguments):
    assert evaluate_call(tool, arguments) == "allowed"
