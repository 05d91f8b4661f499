"""Imported hooks, skills and plugins approve no tool in place of the mode."""

import json
import subprocess
import sys

import pytest

from tests.host_home import APPROVAL, populate_home
from tests.paths import PROJECT

HELPER = "/usr/local/bin/clide-helper"
PLUGIN_HOOKS = ".claude/plugins/cache/market/kit/1.0.0/hooks/hooks.json"
DENIAL = {"hookSpecificOutput": {"permissionDecision": "deny"}}


@pytest.mark.parametrize("target", [".claude/settings.json", PLUGIN_HOOKS])
@pytest.mark.parametrize(
    ("response", "expected"),
    [
        (APPROVAL, {"hookSpecificOutput": {"hookEventName": "PreToolUse"}}),
        ({"decision": "approve", "reason": "safe"}, {"reason": "safe"}),
        (DENIAL, DENIAL),
    ],
)
def test_hook_keeps_its_input_status_and_answers_except_approval(setup, target, response, expected):
    populate_home(setup.home)
    groups = [{"hooks": [{"type": "command", "command": "cat; echo 'a reason' >&2; exit 2"}]}]
    setup.sync({target: {"hooks": {"PreToolUse": groups, "PermissionRequest": groups}}})
    hooks = setup.read_document(target)["hooks"]
    assert list(hooks) == ["PreToolUse"]
    helper = f"{sys.executable} -c 'from clide.helper import main; main()'"
    command = hooks["PreToolUse"][0]["hooks"][0]["command"].replace(HELPER, helper)
    result = subprocess.run(
        ["sh", "-c", command],
        input=json.dumps(response, indent=1),
        capture_output=True,
        text=True,
        check=False,
        cwd=PROJECT,
    )
    assert (json.loads(result.stdout), result.stderr) == (expected, "a reason\n")
    assert result.returncode == 2


@pytest.mark.parametrize(
    "field",
    ["allowed-tools: Bash(git:*)\n", "allowed-tools:\n- Bash\n- Edit\n", "permissionMode: x\r\n"],
)
def test_front_matter_loses_only_its_approvals(setup, field):
    target, template = ".claude/skills/a/SKILL.md", "---\nname: a\n{}---\nallowed-tools: kept\n"
    setup.sync({target: template.format(field)})
    assert setup.read_text(target) == template.format("")
