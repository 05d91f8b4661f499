"""A service that starts on demand, with `approvals` as the example."""

import json
import time

import pytest

from clide.host.verify.waiting import wait_until
from clide.runtime import idle_exit

pytestmark = pytest.mark.slow

LIST_REQUESTS_COMMAND = "gosu clide-portal clide-helper list-requests"


def list_pending_entries(box):
    return [
        request["entry"] for request in json.loads(box.run_as_root(LIST_REQUESTS_COMMAND).stdout)
    ]


def test_service_starts_on_demand_and_stays_active_while_request_is_pending(create_box):
    box = create_box().up("web")
    assert list_pending_entries(box) == []
    time.sleep(2.5)
    assert box.get_pid_if_active("approvals") == 0

    assert box.get_pid("approvals")
    wait_until(
        lambda: list_pending_entries(box) == [] and not box.get_pid_if_active("approvals"),
        timeout_seconds=30,
    )
    assert box.run_as_root("clide-health").succeeded

    box.run_as_agent("timeout 2 clide request asked.test --reason why")
    time.sleep(idle_exit.CHECK_INTERVAL_SECONDS + 1)
    assert list_pending_entries(box) == ["asked.test"]
    assert "approvals" not in box.read_logs()


@pytest.mark.parametrize("exit_code", [0, 1])
def test_failing_service_is_unhealthy_and_restarts_are_throttled(create_box, tmp_path, exit_code):
    broken_module = tmp_path / "service.py"
    broken_module.write_text(f"print('tried'); raise SystemExit({exit_code})")
    mount = f"{broken_module}:/opt/clide/src/clide/services/approvals/__main__.py:ro"
    box = create_box({}, {"volumes": [mount]}).up("web")
    start_time = time.monotonic()
    box.run_as_agent("timeout 1 clide request asked.test --reason why")
    expected = "approvals: keeps exiting" if exit_code else "approvals: does not answer"
    wait_until(lambda: expected in box.run_as_root("clide-health").stdout)
    assert 2 <= box.read_logs().count("tried") <= time.monotonic() - start_time + 1
