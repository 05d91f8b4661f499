import time

import pytest

from entrypoint.common.process_table import ProcessTable, read_process_table


@pytest.mark.parametrize(
    ("exit_code", "uptimes", "is_crash_loop"),
    [
        (1, [0.1, 0.1], False),
        (1, [0.1, 0.1, 0.1], True),
        (1, [60, 60, 60], True),
        (1, [0.1, 0.1, 3600, 0.1], False),
        (-9, [1, 1, 1], True),
        (-9, [20, 20, 20], False),
    ],
)
def test_crash_loop_outlasts_the_next_uptime(tmp_path, exit_code, uptimes, is_crash_loop):
    table = ProcessTable(tmp_path / "processes.json")
    for pid, uptime in enumerate(uptimes, 100):
        table.record_crash("keeper", exit_code, uptime)
        table.record_start("keeper", pid)
    info = read_process_table(tmp_path / "processes.json")["keeper"]
    assert info.pid == pid
    assert (info.crash_loop_until > time.monotonic() + uptimes[-1]) == is_crash_loop
