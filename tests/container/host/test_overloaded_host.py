"""Startup and commands succeed on an overloaded host."""

import json
import os
import subprocess
from contextlib import ExitStack, contextmanager

import httpx
import pytest

from clide.host.verify.waiting import wait_until
from tests.lab import probes

# Each loop ends by itself, even if the test is killed.
BUSY_LOOP = "while [ $SECONDS -lt 880 ]; do :; done"
CLI_TIMEOUT_SECONDS = 500


@contextmanager
def overload_host():
    """25 busy loops for each core, which is a load of 50 on two."""
    with ExitStack() as stack:
        for _ in range(25 * os.cpu_count()):
            # In one session the kernel would schedule them all as one task.
            loop = subprocess.Popen(["bash", "-c", BUSY_LOOP], start_new_session=True)
            stack.enter_context(loop)
            stack.callback(loop.kill)
        yield


def run_cli(box, *arguments):
    result = box.run_cli(*arguments, timeout=CLI_TIMEOUT_SECONDS)
    assert result.returncode == 0, result.stdout + result.stderr + box.read_logs()
    return result.stdout


def assert_allow_and_deny_work(box):
    run_cli(box, "allow", "unlisted.test")
    assert box.run_as_agent("curl -fsS -m 120 https://unlisted.test").succeeded
    run_cli(box, "deny", "unlisted.test")
    assert box.run_as_agent("curl -fsS -m 120 https://unlisted.test").failed
    run_cli(box, "status")
    wait_until(lambda: len(box.read_audit_events(event="settings")) == 2)
    assert "is being restarted" not in box.read_logs()


@pytest.mark.slow
@pytest.mark.exclusive
@pytest.mark.timeout(900)
def test_start_allow_and_deny_succeed_on_an_overloaded_host(create_box):
    box = create_box()
    with overload_host():
        assert box.url in run_cli(box, "up")
        assert httpx.get(box.url, trust_env=False, timeout=120).status_code == 401
        assert_allow_and_deny_work(box)


@pytest.mark.slow
@pytest.mark.exclusive
@pytest.mark.timeout(900)
def test_plain_compose_up_starts_caddy_on_an_overloaded_host(create_box):
    box = create_box()
    with overload_host():
        command = ["docker", "compose", "up", "--detach", "--no-build"]
        options = {"cwd": box.directory, "env": box.cli_environment, "timeout": CLI_TIMEOUT_SECONDS}
        result = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert result.returncode == 0, result.stderr + box.read_logs()
    assert box.get_container("caddy").status == "running"
    assert "is being restarted" not in box.read_logs()


@pytest.mark.slow
@pytest.mark.exclusive
def test_allow_and_deny_succeed_with_48_busy_loops_in_the_box(start_box):
    box = start_box({"CLIDE_ALLOWED_HOSTS": "allowed.test"})
    box.run_as_agent(f"for _ in $(seq 48); do bash -c '{BUSY_LOOP}' &>/dev/null & done")
    assert_allow_and_deny_work(box)
    assert probes.run_curl(box, "--fail https://allowed.test").succeeded


@pytest.mark.slow
def test_status_and_ls_report_stopped_container(create_box):
    box = create_box()
    run_cli(box, "up")
    assert json.loads(run_cli(box, "ls", "--json"))[0]["state"] == "running"
    run_cli(box, "status")
    box.get_container("caddy").stop(timeout=0)
    status = box.run_cli("status")
    assert (status.returncode, "caddy stopped. Run `clide up`" in status.stdout) == (1, True)
    listing = run_cli(box, "ls")
    assert ("caddy stopped" in listing, str(box.port) in listing) == (True, False)
