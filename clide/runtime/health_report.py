"""Reads the watchdog's report on each service, for root and the portal."""

import json
import time

from clide.runtime import paths


def read_service_problems() -> dict[str, str | None]:
    """Map each service to its problem, or to None. Empty until the watchdog's first report."""
    if not paths.SERVICES.exists():
        return {}
    report = json.loads(paths.SERVICES.read_text())
    if time.clock_gettime(time.CLOCK_BOOTTIME) > report["valid_until"] + 1:
        return {"watchdog": "does not answer, so the others' health is unknown"}
    return dict(report["problems"])
