"""Checkpoints against bare restic, both in the service's container and on the same tree."""

import subprocess
import time
from collections.abc import Iterator
from functools import partial

from bench import boxes
from bench.comparison import Comparison
from clide.runtime import paths
from tests.lab.box import Box
from tests.lab.network import Lab

FILE_COUNTS = (1_000, 100_000)
_MAKE_TREE = """
import os
for number in range({file_count}):
    os.makedirs(directory := f"tree/{{number // 5000}}/{{number // 50}}", exist_ok=True)
    with open(f"{{directory}}/{{number}}.txt", "w") as file:
        file.write(os.urandom(1024).hex())
"""
_EDIT = "for file in tree/0/0/?.txt; do echo $RANDOM >> $file; done"
# Timed in the container, to exclude `docker exec`.
_TIMER_SCRIPT = """
import subprocess, sys, time
from clide.ipc import checkpoints, protocol
from clide.runtime import paths
def send_request(method, **params):
    request = protocol.Request(method, params)
    return checkpoints.send_request(paths.CHECKPOINTS_SOCKET, request)
def run_shell(script):
    subprocess.run(["sh", "-ec", script], check=True, stdout=subprocess.DEVNULL)
started = time.perf_counter()
exec(sys.argv[1])
print(time.perf_counter() - started)
"""
_BASELINE_DIRECTORY = "/var/lib/clide-checkpoints/bare"
_RESTIC = (
    f"TMPDIR={_BASELINE_DIRECTORY} RESTIC_PASSWORD=x restic -q -r {_BASELINE_DIRECTORY}/r"
    f" --cache-dir {_BASELINE_DIRECTORY}/cache"
)
_BACKUP = f"{_RESTIC} backup --no-scan /workspace"
_SETTLING_SECONDS = 2.5


def generate_comparisons(lab: Lab) -> Iterator[Comparison]:
    for file_count in FILE_COUNTS:
        with boxes.run_box(lab, {"CLIDE_CHECKPOINT_INTERVAL": "1d"}) as box:
            yield from _compare_on_tree(box, file_count)


def _compare_on_tree(box: Box, file_count: int) -> Iterator[Comparison]:
    assert box.run_python(_MAKE_TREE.format(file_count=file_count)).succeeded
    time.sleep(_SETTLING_SECONDS)
    measure, measure_shell = partial(_measure_code, box), partial(_measure_shell, box)
    box.get_container("checkpoints").exec_run(["install", "-d", "-m", "777", _BASELINE_DIRECTORY])

    def measure_first() -> float:
        measure("send_request('take'); send_request('drop', ranges=[(0, 10**9)])")
        return measure("send_request('take')")

    def measure_first_baseline() -> float:
        measure_shell(f"rm -rf {_BASELINE_DIRECTORY}/*; {_RESTIC} init")
        return measure_shell(_BACKUP)

    def measure_unchanged(code: str) -> float:
        return measure(code)

    def measure_after_edits(code: str) -> float:
        assert box.run_as_agent(_EDIT).succeeded
        return measure(code)

    def build_comparison(
        title: str, measure_clide: partial[float], name: str, baseline_script: str
    ) -> Comparison:
        """The baseline gets the same edits beforehand."""
        baseline = partial(measure_clide.func, f"run_shell({baseline_script!r})")
        return Comparison(
            f"{title}, {file_count:,} files", "s", {"": measure_clide, name: baseline}
        )

    backup = "`restic backup`"
    yield Comparison(
        f"First checkpoint, {file_count:,} files",
        "s",
        {"": measure_first, backup: measure_first_baseline},
    )
    yield build_comparison(
        "Unchanged checkpoint", partial(measure_unchanged, "send_request('take')"), backup, _BACKUP
    )
    yield build_comparison(
        "Checkpoint of 10 edits",
        partial(measure_after_edits, "send_request('take')"),
        backup,
        _BACKUP,
    )
    measure("checkpoints.send_request(paths.BEFORE_RUN_SOCKET, checkpoints.BEFORE_RUN())")
    dry_run = f"{_BACKUP} --dry-run"
    yield build_comparison(
        "Diff of 10 edits",
        partial(measure_after_edits, "send_request('diff')"),
        "its `--dry-run`",
        dry_run,
    )
    restore = f"{_RESTIC} restore latest:/workspace/tree -t /workspace/tree --overwrite if-changed"
    yield build_comparison(
        "Undo of 10 edits",
        partial(measure_after_edits, "send_request('undo')"),
        "`restic restore`",
        restore,
    )


def _measure_shell(box: Box, script: str) -> float:
    return _measure_code(box, f"run_shell({script!r})")


def _measure_code(box: Box, code: str) -> float:
    user = "--user=1000" if code.startswith("run_shell") else "--user=0"
    container = box.get_container("checkpoints").name
    command = ["docker", "exec", user, container, paths.PYTHON, "-I", "-c", _TIMER_SCRIPT, code]
    return float(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
