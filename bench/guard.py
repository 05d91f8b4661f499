"""The guard's hook, as an agent starts it, against a bare start of the same interpreter."""

import json
from collections.abc import Iterator
from functools import partial

from bench.boxes import run_box
from bench.comparison import Comparison
from clide.runtime import paths
from tests.lab.box import Box
from tests.lab.network import Lab

_STEP = 'cd "$HOME/src" && grep -rn TODO . | sort >/tmp/todo; rm -rf build/*\n'
CALLS = {
    "a file read": ("Read", {"file_path": "/workspace/a.py"}),
    "a short command": ("Bash", {"command": 'rm -rf "$PWD/dist" && npm test | tail'}),
    "a denial": ("Bash", {"command": "rm -rf /"}),
    "a 4 KiB script": ("Bash", {"command": _STEP * 60}),
    "a 250 KiB here-document": ("Bash", {"command": f"cat >a <<'E'\n{_STEP * 3750}E"}),
    "a 250 KiB script": ("Bash", {"command": _STEP * 3750}),
}
_MEDIAN_OF_RUNS = """
import statistics, subprocess, sys, time
def measure_once():
    with open(sys.argv[1]) as call:
        start_time = time.perf_counter()
        subprocess.run(sys.argv[2:], stdin=call, capture_output=True)
        return time.perf_counter() - start_time
print(1000 * statistics.median(measure_once() for _ in range(5)))
"""


def generate_comparisons(lab: Lab) -> Iterator[Comparison]:
    with run_box(lab, {}) as box:
        for title, (tool, arguments) in CALLS.items():
            call = {"cwd": "/workspace", "tool_name": tool, "tool_input": arguments}
            (box.workspace / "call.json").write_text(json.dumps(call))
            contenders = {
                "": partial(_measure_milliseconds, box, "clide-guard", "claude"),
                "bare Python": partial(
                    _measure_milliseconds, box, paths.PYTHON, "-I", "-c", "pass"
                ),
            }
            yield Comparison(f"The hook on {title}", "ms", contenders)


def _measure_milliseconds(box: Box, *command: str) -> float:
    timer = ("clide-enter", "python3", "-c", _MEDIAN_OF_RUNS, "call.json")
    return float(box.run(*timer, *command).stdout)
