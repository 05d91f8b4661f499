import json
import os

from clide.lib.audit_log import log_file
from clide.lib.audit_log.audit_logger import AuditLogger


def test_full_pipe_never_blocks_and_its_loss_is_reported():
    read_fd, write_fd = os.pipe()
    os.set_blocking(write_fd, False)
    audit_logger = AuditLogger(write_fd)
    for _ in range(2000):
        audit_logger.record_event("lookup", "refused", name="a" * 1000)
    delivered = os.read(read_fd, 1 << 20).splitlines()
    audit_logger.record_event("lookup", "refused", name="after")
    lost, after = map(json.loads, os.read(read_fd, 1 << 20).splitlines())
    assert (lost["event"], lost["count"], after["name"]) == ("lost", 2000 - len(delivered), "after")


def test_log_is_rotated_and_bounded(tmp_path, monkeypatch):
    monkeypatch.setattr(log_file, "MAX_FILE_BYTES", 1)
    log = log_file.LogFile(tmp_path)
    for number in range(20):
        log.append_events([{"time": 0, "event": "lost", "count": number}])
    counts = [json.loads(file.read_text())["count"] for file in sorted(tmp_path.iterdir())]
    assert counts == list(range(19, 19 - log_file.ROTATED_FILE_COUNT, -1))
