"""The log format of every service and root process: `PROCESS: LEVEL: MESSAGE`.

The container engine adds timestamps. Commands that must start fast do not import this module.
"""

import logging
import sys
import threading
from collections.abc import Callable, Iterable
from types import TracebackType

from clide.util.errors import escape_text

# These log from INFO upwards. Libraries log from WARNING, since they put URLs in INFO records.
_FIRST_PARTY_LOGGERS = ("__main__", "clide", "entrypoint", "firewall")

log = logging.getLogger(__name__)


class LineFormatter(logging.Formatter):
    """Writes a message as one escaped line. Only a traceback adds lines, and they are indented."""

    def __init__(self, process_name: str, get_secrets: Callable[[], Iterable[str]] = tuple) -> None:
        super().__init__()
        self._process_name, self._get_secrets = process_name, get_secrets
        # Replaced secrets are retained, since a connection fails just after its token changes.
        self._secrets = set(get_secrets())

    def format(self, record: logging.LogRecord) -> str:
        self._secrets.update(self._get_secrets())
        message = self._redact_secrets(record.getMessage())
        lines = [f"{self._process_name}: {record.levelname.lower()}: {message}"]
        if record.exc_info:
            lines += self._redact_secrets(self.formatException(record.exc_info)).split("\n")
        return "\n  ".join(map(escape_text, lines))

    def _redact_secrets(self, text: str) -> str:
        # Longest first, since one secret may contain another.
        for secret in sorted(filter(None, self._secrets), key=len, reverse=True):
            text = text.replace(secret, "…")
        return text


def configure_logging(
    process_name: str,
    *,
    get_secrets: Callable[[], Iterable[str]] = tuple,
    should_log: Callable[[logging.LogRecord], bool] | None = None,
) -> None:
    """Send log records and uncaught exceptions to stdout, without the values of `get_secrets`."""
    handler = logging.StreamHandler(sys.stdout)
    handler.setFormatter(LineFormatter(process_name, get_secrets))
    if should_log:
        handler.addFilter(should_log)
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    for name in _FIRST_PARTY_LOGGERS:
        logging.getLogger(name).setLevel(logging.INFO)
    sys.excepthook = _log_uncaught_exception
    threading.excepthook = _log_uncaught_thread_exception


def _log_uncaught_exception(
    _: type[BaseException], error: BaseException, __: TracebackType | None
) -> None:
    log.critical("Uncaught exception", exc_info=error)


def _log_uncaught_thread_exception(arguments: threading.ExceptHookArgs) -> None:
    if arguments.exc_type is not SystemExit:
        log.critical("Uncaught exception in a thread", exc_info=arguments.exc_value)
