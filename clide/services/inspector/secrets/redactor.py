"""Redacts the scanner's values, and those that an earlier request contained."""

import json
import logging
import os
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from clide.lib.audit_log.audit_logger import AuditLogger
from clide.lib.secret_files import placeholders
from clide.lib.secret_files.config import ExemptionConfig
from clide.lib.secret_files.snapshot import Snapshot
from clide.services.inspector.messages import Request
from clide.services.inspector.secrets.client import ScannerClient
from clide.services.inspector.secrets.matcher import SecretMatcher
from clide.util.atomic_files import write_atomically

_MAX_RETAINED_COUNT = 5000
_FILE_VERSION = 1

log = logging.getLogger(__name__)


class Redactor:
    def __init__(self, recorder: AuditLogger) -> None:
        self._recorder, self._client, self._config = recorder, ScannerClient(), ExemptionConfig()
        self._paths_file = Path(placeholders.REDACTED_PATHS_FILE)
        self._retained_file = self._paths_file.with_name("retained-values.json")
        # A conversation resends these after their file has changed, and after a restart. Its
        # transcript in the agent's home already holds them.
        self._retained_names: dict[str, str] = {}
        self._snapshot: Snapshot | None = None
        self._names_by_value: dict[str, str] = {}
        self._matcher = SecretMatcher({})
        self._reported_values: set[str] = set()

    async def redact_request(self, request: Request) -> bytes:
        if self._config.get_patterns() is None:
            self._discard_state()
            return request.body
        snapshot = await self._client.fetch_snapshot()
        if snapshot is not self._snapshot:
            self._apply_snapshot(snapshot)
        body, values = self._matcher.replace_values(request.body)
        if new_values := values - self._reported_values:
            self._reported_values |= new_values
            self._retained_names |= {value: self._names_by_value[value] for value in new_values}
            self._save_state(snapshot)
            self._record_events(request.host, snapshot, new_values)
        return body

    def _apply_snapshot(self, snapshot: Snapshot) -> None:
        if self._snapshot is None:
            with suppress(OSError, ValueError):
                self._retained_names |= json.loads(self._retained_file.read_bytes())["names"]
        for value in set(snapshot.exempt_values).difference(snapshot.names_by_value):
            self._retained_names.pop(value, None)
            self._reported_values.discard(value)
        # A value keeps its first name, or the provider's prompt cache would miss.
        self._names_by_value = {**snapshot.names_by_value, **self._retained_names}
        self._snapshot, self._matcher = snapshot, SecretMatcher(self._names_by_value)
        self._save_state(snapshot)

    def _save_state(self, snapshot: Snapshot) -> None:
        names = dict(list(self._retained_names.items())[-_MAX_RETAINED_COUNT:])
        paths = _find_paths(snapshot, names)
        try:
            retained_json = json.dumps({"version": _FILE_VERSION, "names": names})
            write_atomically(self._retained_file, retained_json.encode(), 0o600)
            # With `group` the umask, which would hide the file from the guard, does not apply.
            write_atomically(self._paths_file, json.dumps(paths).encode(), 0o644, group=os.getgid())
        except OSError as error:
            log.error("Cannot write in %s: %s", self._paths_file.parent, error.strerror)

    def _discard_state(self) -> None:
        self._snapshot, self._retained_names, self._reported_values = None, {}, set()
        self._retained_file.unlink(missing_ok=True)
        self._paths_file.unlink(missing_ok=True)

    def _record_events(self, host: str, snapshot: Snapshot, values: Collection[str]) -> None:
        """One event for each variable, although a private key has a value for each line."""
        for name, value in {self._names_by_value[value]: value for value in sorted(values)}.items():
            path = next(iter(_find_paths(snapshot, [value])), "")
            self._recorder.record_event("secret", "redacted", name=host, variable=name, file=path)


def _find_paths(snapshot: Snapshot, values: Collection[str]) -> list[str]:
    return [
        path
        for path, file_values in snapshot.values_by_path.items()
        if any(value in values for value in file_values)
    ]
