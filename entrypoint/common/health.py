"""The health report that `clide-health` returns to the engine."""

import json
import time

from clide.runtime import paths
from entrypoint.common import files

# An older report counts as unhealthy.
VALID_SECONDS = 12


def write_report(line: str) -> int:
    valid_until = int(time.clock_gettime(time.CLOCK_BOOTTIME)) + VALID_SECONDS
    files.write_file(paths.HEALTH, f"{valid_until} {line}\n")
    return valid_until


def report_starting() -> None:
    """Only during the boot. After a restart of the watchdog alone, its last report stays valid."""
    if not paths.SERVICES.exists():
        write_report("starting")


def read_last_report() -> str:
    return paths.HEALTH.read_text().partition(" ")[2].strip()


def report_services(problems: dict[str, str | None]) -> None:
    """`problems` has a key for every service."""
    line = "; ".join(f"{service}: {problem}" for service, problem in problems.items() if problem)
    services_report = {
        "version": 1,
        "valid_until": write_report(line or "ok"),
        "problems": problems,
    }
    files.write_for_portal(paths.SERVICES, json.dumps(services_report))


def get_report_age(reporter_started_at: float) -> float:
    reported_at = paths.HEALTH.stat().st_mtime if paths.HEALTH.exists() else 0
    return time.time() - max(reported_at, reporter_started_at)
