"""Serves the scanner's socket, which only root and the request inspector can open.

The first client starts the process, which exits after an idle period.
"""

import os
import select
import socket
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from clide.ipc import secret_scanner, server
from clide.ipc.protocol import JsonObject, Limits
from clide.lib.secret_files.config import ExemptionConfig
from clide.lib.secret_files.snapshot import Snapshot
from clide.runtime import paths
from clide.runtime.extra_mounts import read_mounts
from clide.runtime.git_layout import detect_layout
from clide.sidecar.secret_scanner.mounts import SnapshotMerger
from clide.sidecar.secret_scanner.scanner import Scanner

_IDLE_EXIT_SECONDS = 60
# Batches the events of a build. A request is never delayed by it.
_EVENT_INTERVAL_SECONDS = 0.02
_LIMITS = Limits(timeout_seconds=10)


def run_service(workspace: Path, _store: Path, listeners: Mapping[Path, socket.socket]) -> None:
    scanner = Scanner(workspace, detect_layout(workspace, os.environ))
    mount_scanners = [
        Scanner(Path(mount.target), mount.git_layout, f"{mount.target}/")
        for mount in read_mounts(os.environ)
    ]
    ScannerServer(scanner, listeners[paths.SECRETS_SOCKET], mount_scanners).serve_until_idle()


class ScannerServer:
    def __init__(
        self, scanner: Scanner, listener: socket.socket, mount_scanners: Sequence[Scanner] = ()
    ) -> None:
        self._scanners, self._merger = [scanner, *mount_scanners], SnapshotMerger()
        self._listener, self._config = listener, ExemptionConfig()
        self._sent_snapshots: dict[socket.socket, Snapshot | None] = {}

    def serve_until_idle(self, idle_seconds: float = _IDLE_EXIT_SECONDS) -> None:
        scanners_by_inotify = {scanner.watcher.inotify: scanner for scanner in self._scanners}
        last_active_at = next_event_at = time.monotonic()
        while self._sent_snapshots or time.monotonic() < last_active_at + idle_seconds:
            delay = next_event_at - time.monotonic()
            sources = [
                self._listener,
                *self._sent_snapshots,
                *[*scanners_by_inotify] * (delay <= 0),
            ]
            timeout = delay if delay > 0 else idle_seconds
            for source in select.select(filter(None, sources), [], [], timeout)[0]:
                if not isinstance(source, socket.socket):
                    # At once, since an agent can print a file and remove it between two requests.
                    scanners_by_inotify[source].read_changed_files()
                    next_event_at = time.monotonic() + _EVENT_INTERVAL_SECONDS
                    continue
                if source is self._listener:
                    self._sent_snapshots[source.accept()[0]] = None
                elif not self._handle_request(source):
                    del self._sent_snapshots[source]
                    source.close()
                last_active_at = time.monotonic()

    def _handle_request(self, client: socket.socket) -> bool:
        """Return whether to keep the connection."""
        handlers = [
            server.bind_handler(
                secret_scanner.GET_SNAPSHOT, lambda *_: self._get_snapshot_fields(client)
            ),
            server.bind_handler(secret_scanner.GET_STATUS, lambda *_: self._get_status()),
        ]
        return server.handle_request(client, handlers, _LIMITS)

    def _get_snapshot(self, exempt_patterns: Sequence[str]) -> Snapshot:
        snapshots = [scanner.get_snapshot(exempt_patterns) for scanner in self._scanners]
        return self._merger.merge_snapshots(snapshots)

    def _get_snapshot_fields(self, client: socket.socket) -> JsonObject:
        patterns = self._config.get_patterns()
        snapshot = Snapshot() if patterns is None else self._get_snapshot(patterns)
        is_unchanged = snapshot is self._sent_snapshots[client]
        self._sent_snapshots[client] = snapshot
        return {} if is_unchanged else snapshot._asdict()

    def _get_status(self) -> secret_scanner.ScannerStatus:
        if (patterns := self._config.get_patterns()) is None:
            return {"state": "off", "files": []}
        snapshot = self._get_snapshot(patterns)
        files = list(snapshot.values_by_path)
        return {"state": "on" if snapshot.is_complete else "incomplete", "files": files}
