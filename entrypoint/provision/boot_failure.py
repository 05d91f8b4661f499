"""Ends a failed boot, without a restart loop if the engine restarts whatever exits."""

import logging
import signal
import sys
import time
from contextlib import suppress
from typing import NoReturn

from clide.runtime import paths
from clide.util.errors import ClideError
from entrypoint.common import health
from entrypoint.provision import settings_files

EXIT_CODE = 78  # EX_CONFIG
# The engine's first restart comes within this time.
_RESTART_SECONDS = 10

log = logging.getLogger(__name__)


def exit_with_error(error: ClideError, *, restarted_by_engine: bool) -> NoReturn:
    print(f"clide: {error}", file=sys.stderr, flush=True)
    if restarted_by_engine and _has_failed_recently():
        _wait_for_new_settings(error)
    sys.exit(EXIT_CODE)


def _has_failed_recently() -> bool:
    with suppress(FileNotFoundError):
        if time.time() - paths.LAST_BOOT_ERROR.stat().st_mtime < _RESTART_SECONDS:
            paths.LAST_BOOT_ERROR.unlink()
            return True
    with suppress(OSError):
        paths.LAST_BOOT_ERROR.touch()
    return False


def _wait_for_new_settings(error: ClideError) -> None:
    log.warning("Nothing is running. Waiting for .env to change.")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(EXIT_CODE))
    failed_fingerprint = settings_files.SettingsFiles.read_files().fingerprint
    while settings_files.SettingsFiles.read_files().fingerprint == failed_fingerprint:
        health.write_report(str(error))
        time.sleep(1)
