"""The CPU and memory usage of an idle box."""

import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from bench.boxes import run_box
from bench.comparison import Comparison
from bench.tls_termination import start_peer
from tests.lab import terminal
from tests.lab.box import Box
from tests.lab.network import Lab

# Equals the health check interval.
_WINDOW_SECONDS = 20


def generate_comparisons(lab: Lab) -> Iterator[Comparison]:
    with run_box(lab, {}) as box:
        box.up()
        with terminal.open_terminal(box.url, terminal.log_in(box)) as shell:
            shell.run("true")
        for service in ("web", "checkpoints"):
            contenders = {
                "": partial(_measure_cpu_percent, box, service),
                "the target": partial(float, 1),
            }
            yield Comparison(f"Idle CPU of `{service}`", "% of a core", contenders)
        clide_memory = {
            name: _measure_memory(box, name) for name in ("web", "checkpoints", "caddy")
        }
    # Runs alone, since PSS divides the pages that the two would share.
    with run_box(lab, {"CLIDE_FIREWALL": "0"}, "clide-peers") as peers:
        start_peer(lab, peers, "sandbox-runtime")
        time.sleep(_WINDOW_SECONDS)
        peer_memory = _measure_memory(peers, "web", "sandbox_runtime.mjs")
    for name, size in clide_memory.items():
        sizes = {"": partial(float, size), "sandbox-runtime's proxy": partial(float, peer_memory)}
        yield Comparison(f"Idle memory of `{name}`", "MiB of PSS", sizes)


def _measure_cpu_percent(box: Box, service: str) -> float:
    """Uses the engine's counter, which includes its health checks."""

    def read_cpu_nanoseconds() -> int:
        stats = box.get_container(service).stats(stream=False, one_shot=True)
        return int(stats["cpu_stats"]["cpu_usage"]["total_usage"])

    before, start_time = read_cpu_nanoseconds(), time.monotonic_ns()
    time.sleep(_WINDOW_SECONDS)
    return 100 * (read_cpu_nanoseconds() - before) / (time.monotonic_ns() - start_time)


def _measure_memory(box: Box, service: str, command: str = "") -> float:
    """It reads the host's /proc, and so needs root and an engine on this machine."""
    processes = box.get_container(service).top(ps_args="-eo pid,args")["Processes"]
    return sum(_read_pss(pid) for pid, command_line in processes if command in command_line) / 1024


def _read_pss(pid: str) -> int:
    try:
        lines = Path("/proc", pid, "smaps_rollup").read_text().splitlines()
    except (FileNotFoundError, ProcessLookupError):
        return 0
    return next(int(line.split()[1]) for line in lines if line.startswith("Pss:"))
