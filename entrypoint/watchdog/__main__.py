"""Probes every service, reports the box's health, and restarts a service that hangs."""

import logging
import sys
import time
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from threading import Thread
from typing import NoReturn

from clide.ipc import checkpoints
from clide.runtime import inherited, on_demand, paths
from clide.util import processes
from clide.util.logs import configure_logging
from entrypoint.common import health, stall
from entrypoint.common.process_table import ProcessInfo, read_process_table
from entrypoint.provision.services import SERVICES_BY_NAME, SIDECAR_SERVICES
from entrypoint.watchdog import halt

_INTERVAL_SECONDS = 2
_SAMPLE_SECONDS = 1
_FIRST_TIMEOUT_SECONDS, _MAX_TIMEOUT_SECONDS = 4, 64
_FIRST_RETRY_SECONDS, _MAX_RETRY_SECONDS = 0.01, 0.5
_CRASH_LOOP = "keeps exiting; see the box's log"

log = logging.getLogger(__name__)


class ServiceMonitor:
    def __init__(self, name: str) -> None:
        self.name = name
        self.problem: str | None = None
        self.has_result = False
        self.probe: Future[str | None] | None = None
        self._timer = stall.StallTimer(0)

    def start_probe(self, pool: ThreadPoolExecutor) -> Future[str | None]:
        if not self.probe:
            self.probe = pool.submit(_probe_until_response, self.name)
            self._timer = stall.StallTimer(time.monotonic())
        return self.probe

    def update_status(self, pid: int) -> None:
        """While the service is merely slow, its last result stays valid."""
        if self.probe and self.probe.done():
            self.problem, self.has_result, self.probe = self.probe.result(), True, None
            return
        is_in_sidecar = SERVICES_BY_NAME[self.name] in SIDECAR_SERVICES
        slowdown = max(1, processes.get_runnable_tasks_per_cpu()) if is_in_sidecar else 1
        activity = processes.get_session_activity({pid} - {0})
        self._timer.add_sample(activity, time.monotonic(), slowdown)
        if self._timer.idle_seconds >= stall.UNHEALTHY_AFTER_SECONDS:
            self.problem = checkpoints.NO_RESPONSE_MESSAGE if is_in_sidecar else "does not answer"
            self.has_result = True
        if self._timer.idle_seconds >= stall.RESTART_AFTER_SECONDS and not is_in_sidecar:
            _kill_service(self.name)
            self._timer = stall.StallTimer(time.monotonic())


def monitor_services(services: list[str]) -> NoReturn:
    (halt_listener,) = inherited.take_sockets("watchdog-").values()
    Thread(target=halt.serve_halt_requests, args=[halt_listener], daemon=True).start()
    monitors = {name: ServiceMonitor(name) for name in services}
    pool = ThreadPoolExecutor(len(services))
    while True:
        probes = [monitor.start_probe(pool) for monitor in monitors.values()]
        unanswered = wait(probes, timeout=_SAMPLE_SECONDS).not_done
        process_table = read_process_table(paths.PROCESSES)
        process_table |= read_process_table(paths.SIDECAR_PROCESSES)
        _update_monitors(monitors, process_table)
        with suppress(OSError):  # The last report then expires, which is unhealthy.
            _report_health(monitors, process_table)
        if not unanswered:
            time.sleep(_INTERVAL_SECONDS)


def _update_monitors(monitors: dict[str, ServiceMonitor], table: dict[str, ProcessInfo]) -> None:
    portal, ttyd = monitors["portal"], monitors["ttyd"]
    for monitor in monitors.values():
        if monitor is not ttyd:
            monitor.update_status(table[monitor.name].pid)
    # ttyd is probed through the portal.
    if not portal.probe:
        ttyd.update_status(table["ttyd"].pid)
    elif portal.problem:
        ttyd.problem, ttyd.has_result = "unknown while the portal is down", True


def _report_health(monitors: dict[str, ServiceMonitor], table: dict[str, ProcessInfo]) -> None:
    problems = {name: monitor.problem for name, monitor in monitors.items()}
    crashing = [name for name, info in table.items() if info.crash_loop_until > time.monotonic()]
    problems |= dict.fromkeys(crashing, _CRASH_LOOP)
    if crashing or all(monitor.has_result for monitor in monitors.values()):
        health.report_services(problems)
    else:
        health.report_starting()


def _probe_until_response(service: str) -> str | None:
    timeout, retry_delay = _FIRST_TIMEOUT_SECONDS, _FIRST_RETRY_SECONDS
    probe = SERVICES_BY_NAME[service].probe
    while probe and not on_demand.is_inactive(service):
        started_at = time.monotonic()
        with suppress(OSError):
            return probe(timeout)
        if time.monotonic() - started_at >= timeout:
            timeout = min(2 * timeout, _MAX_TIMEOUT_SECONDS)
        time.sleep(retry_delay)
        retry_delay = min(1.2 * retry_delay, _MAX_RETRY_SECONDS)
    return None


def _kill_service(service: str) -> None:
    import subprocess  # Most boxes never get here.

    log.error("%s is stuck and is being ended", service)
    control = [sys.executable, "-I", "-m", "supervisor.supervisorctl"]
    command = [*control, "-c", str(paths.SUPERVISOR_CONFIG), "signal", "KILL", f"box:{service}"]
    subprocess.run(command, capture_output=True, check=False)


if __name__ == "__main__":
    configure_logging("watchdog")
    monitor_services(sys.argv[1:])
