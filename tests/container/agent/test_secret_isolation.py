"""The agent can read no secret (invariant 4). Every secret in these boxes contains "canary"."""

import json

import pytest

from tests.lab.probes import SEARCH_FOR_CANARY


def assert_no_secret_is_readable(box):
    search_command = "echo can''ary >/tmp/planted; " + SEARCH_FOR_CANARY + "; rm /tmp/planted"
    assert box.run_as_agent(search_command).stdout.split() == ["/tmp/planted"]
    exec_result = box.run_compose(
        "exec", "-T", "-u", "clide", "web", "bash", "-c", search_command, check=False
    )
    assert exec_result.stdout.split() == ["/tmp/planted"]


def test_agent_finds_no_secret(box):
    assert_no_secret_is_readable(box)


@pytest.mark.slow
def test_agent_finds_no_secret_after_a_restart(create_box):
    box = create_box({"GH_TOKEN": "github_pat_canary"})
    (box.directory / ".env").chmod(0o644)
    box.directory.chmod(0o755)
    box.up("web").run_compose("restart", "web")
    box.wait_until_healthy()
    assert_no_secret_is_readable(box)


def test_engine_and_logs_show_no_secret(box):
    assert "canary" not in json.dumps(box.container.attrs)
    assert "canary" not in box.run_compose("config").stdout
    assert "canary" not in box.run_compose("logs").stdout + json.dumps(box.read_audit_events())
    assert "canary" not in box.run_as_root("env; cat /proc/1/environ; ps -eww -o args").stdout


@pytest.mark.parametrize("path", ["/etc/clide/private/settings/.env", "/run/clide/portal.json"])
def test_private_file_is_unreadable_by_agent(box, path):
    assert box.run_as_root(f"test -e {path}").succeeded
    assert "Permission denied" in box.run_as_agent(f"cat {path}").stderr


def test_only_listed_variables_reach_agent(box):
    variables = dict(line.split("=", 1) for line in box.run_as_agent("env").stdout.splitlines())
    assert variables["PASSED"] == "a $value # with 2 marks"
    assert variables["GIT_AUTHOR_NAME"] == "Test Author"
    assert not {"NOT_PASSED", "TTYD_PASS", "TTYD_PORT", "HOST_HOME"} & set(variables)
