import logging
import subprocess
import sys
from pathlib import Path

from clide.util.logs import LineFormatter

_SERVICE = r"""
import logging, threading
from clide.util.logs import configure_logging

configure_logging("demo", get_secrets=lambda: ["hunter2"])
logging.getLogger("clide.demo").debug("omitted")
logging.getLogger("httpx").info("omitted")
logging.getLogger("clide.demo").info("name %s", "a\nboot: info: forged\x1b[2J")
logging.getLogger("httpx").warning("GET /hunter2")
thread = threading.Thread(target=int, args=["hunter2"])
thread.start()
thread.join()
raise ValueError("hunter2\nclide: forged")
"""


def run_python(program):
    command, project_root = [sys.executable, "-c", program], Path(__file__).parents[3]
    return subprocess.run(command, cwd=project_root, capture_output=True, text=True, check=False)


def test_each_record_starts_one_escaped_line_without_secrets():
    result = run_python(_SERVICE)
    assert (result.returncode, result.stderr) == (1, "")
    assert [line for line in result.stdout.splitlines() if not line.startswith("  ")] == [
        r"demo: info: name a\nboot: info: forged\x1b[2J",
        "demo: warning: GET /…",
        "demo: critical: Uncaught exception in a thread",
        "demo: critical: Uncaught exception",
    ]
    assert result.stdout.endswith("  ValueError: …\n  clide: forged\n")
    assert "hunter2" not in result.stdout


def test_replaced_and_overlapping_secrets_stay_redacted():
    secrets = ["old-token"]
    formatter = LineFormatter("demo", lambda: secrets)
    secrets[:] = ["old-token-extended", ""]
    record = logging.makeLogRecord({"msg": "old-token old-token-extended", "levelname": "ERROR"})
    assert formatter.format(record) == "demo: error: … …"


def test_commands_that_must_start_fast_do_not_import_logging():
    program = (
        "import sys, clide.agent.guard_hook, clide.agent.launcher.main, clide.cli\n"
        "import clide.host.cli.passthrough, entrypoint.common.enter\n"
        "print({'logging', 'filelock'} & sys.modules.keys())"
    )
    assert run_python(program).stdout == "set()\n"
