"""Runs the git watcher, and handles the requests on its socket."""

import hashlib
import logging
import os
import signal
import socket
import threading
from collections.abc import Callable, Mapping
from pathlib import Path

from clide.ipc import checkpoints, gitwatch, health, server
from clide.ipc.gitwatch import FindingDetails, FindingReference
from clide.ipc.protocol import Handler
from clide.lib.workspace.tree import FILE, LINK
from clide.runtime import paths
from clide.runtime.extra_mounts import ExtraMount, read_mounts
from clide.runtime.git_layout import detect_layout
from clide.sidecar.gitwatch.store import Finding
from clide.sidecar.gitwatch.watcher import GitWatcher
from clide.util.errors import NotFoundError, StorageError, escape_text, quote_text

PREVIEW_BYTES = 2000
_UNLISTED_ID = "unlisted"
_SCAN_TIMEOUT_SECONDS = 3

log = logging.getLogger(__name__)


class RequestHandlers:
    def __init__(self, watcher: GitWatcher, mount_target: str = "") -> None:
        """`mount_target` is set if `watcher` is for a writable directory of CLIDE_MOUNTS."""
        self._watcher, self._store, self._mount_target = watcher, watcher.store, mount_target
        # Two directories can have the same finding at the same path.
        self._id_prefix = f"{_hash_text(mount_target)[:6]}-" if mount_target else ""
        # The project's handlers pass on the requests for these.
        self.mount_handlers: list[RequestHandlers] = []

    def build_handlers(self) -> list[Handler]:
        return [
            health.build_handler(self.get_health_error),
            server.bind_handler(
                gitwatch.LIST_FINDINGS,
                lambda *_: gitwatch.FindingList(findings=self._list_all_findings()),
            ),
            server.bind_handler(
                gitwatch.SHOW_FINDING,
                lambda params, _: self._select_handlers(params.id).show_finding(params.id),
            ),
            server.bind_handler(
                gitwatch.TRUST_FINDING,
                lambda params, _: self._select_handlers(params.id).trust_finding(params.id),
            ),
            server.bind_handler(
                gitwatch.FORGET_FINDING,
                lambda params, _: self._select_handlers(params.id).forget_finding(params.id),
            ),
        ]

    def get_health_error(self) -> str | None:
        if error := self._watcher.get_health_error():
            return f"In {self._mount_target}: {error}" if self._mount_target else error
        return next(filter(None, (item.get_health_error() for item in self.mount_handlers)), None)

    def _list_all_findings(self) -> list[FindingDetails]:
        return [
            row for handlers in (self, *self.mount_handlers) for row in handlers.list_findings()
        ]

    def _select_handlers(self, finding_id: str) -> "RequestHandlers":
        matches = (item for item in self.mount_handlers if finding_id.startswith(item._id_prefix))
        return next(matches, self)

    def _format_path(self, path: str) -> str:
        return escape_text(os.path.join(self._mount_target, path))

    def list_findings(self) -> list[FindingDetails]:
        self._watcher.initial_scan_complete.wait(_SCAN_TIMEOUT_SECONDS)
        with self._watcher.lock:
            # A finding that has been shown must survive a kill.
            self._watcher.save_state()
            state = self._store.state
            rows = [
                self._describe_finding(finding, PREVIEW_BYTES)
                for finding in state.findings.values()
            ]
            if state.unlisted_count:
                description = (
                    f"{state.unlisted_count} more were quarantined than this list can show"
                )
                text = "Each is next to its original path: find . -name '*.set-aside-by-clide-*'"
                latest_time = max((finding["time"] for finding in rows), default=0)
                rows += [
                    {
                        "id": self._id_prefix + _UNLISTED_ID,
                        "path": self._format_path("."),
                        "what": description,
                        "text": text,
                        "time": latest_time,
                    }
                ]
            return rows

    def show_finding(self, finding_id: str) -> FindingDetails:
        with self._watcher.lock:
            finding = self._get_finding(finding_id)
            return self._describe_finding(finding, finding.size)

    def trust_finding(self, finding_id: str) -> FindingReference:
        return self._resolve_finding(finding_id, self._watcher.quarantine.trust_finding)

    def forget_finding(self, finding_id: str) -> FindingReference:
        if finding_id == self._id_prefix + _UNLISTED_ID:
            with self._watcher.lock:
                self._store.state.unlisted_count, self._store.is_dirty = 0, True
            return {"id": finding_id, "path": self._format_path(".")}
        return self._resolve_finding(finding_id, self._watcher.quarantine.forget_finding)

    def _resolve_finding(
        self, finding_id: str, action: Callable[[Finding], None]
    ) -> FindingReference:
        with self._watcher.lock:
            finding = self._get_finding(finding_id)
            try:
                action(finding)
                self._store.save_state()
            except OSError as error:
                raise StorageError(
                    f"{quote_text(finding.path)} cannot be written ({error.strerror})."
                    f" `clide hooks show {finding_id}` prints it."
                ) from None
            return {"id": finding_id, "path": self._format_path(finding.path)}

    def _get_finding(self, finding_id: str) -> Finding:
        if finding := self._store.state.findings.get(finding_id.removeprefix(self._id_prefix)):
            return finding
        raise NotFoundError(
            f"No finding has the id {quote_text(finding_id)}. `clide hooks` lists them."
        )

    def _describe_finding(self, finding: Finding, max_bytes: int) -> FindingDetails:
        file = self._store.read_version(finding.version)
        text = file.content[:max_bytes].decode(errors="backslashreplace") + "…" * (
            finding.size > max_bytes
        )
        texts = {FILE: text, LINK: f"A link to {text}"}
        return {
            "id": self._id_prefix + finding.id,
            "path": self._format_path(finding.path),
            "what": finding.description,
            "text": texts.get(file.kind, "Not a regular file of at most 1 MiB."),
            "time": finding.time,
        }


def run_service(
    workspace: Path, store_directory: Path, listeners: Mapping[Path, socket.socket]
) -> None:
    git_watcher = GitWatcher(workspace, store_directory, detect_layout(workspace, os.environ))
    mount_watchers = {
        mount.target: _create_mount_watcher(mount, store_directory)
        for mount in read_mounts(os.environ)
        if mount.is_writable
    }
    handlers = RequestHandlers(git_watcher)
    handlers.mount_handlers = [RequestHandlers(w, target) for target, w in mount_watchers.items()]

    def stop_watchers(*_: object) -> None:
        for watcher in (git_watcher, *mount_watchers.values()):
            watcher.stop()

    signal.signal(signal.SIGTERM, stop_watchers)
    checkpoints.start_server(listeners[paths.GITWATCH_SOCKET], handlers.build_handlers())
    threads = [threading.Thread(target=_run_or_exit, args=(w,)) for w in mount_watchers.values()]
    for thread in threads:
        thread.start()
    git_watcher.run()
    for thread in threads:
        thread.join()


def _create_mount_watcher(mount: ExtraMount, project_store: Path) -> GitWatcher:
    """A mount that was removed and added again gets a new store, since nothing watched it."""
    key = _hash_text(f"{mount.source} {mount.writable_since}")[:16]
    (store := project_store.with_name(f"{project_store.name}-{key}")).mkdir(0o700, exist_ok=True)
    return GitWatcher(Path(mount.target), store, mount.git_layout, mount.writable_since)


def _run_or_exit(watcher: GitWatcher) -> None:
    """The process must not keep running without `watcher`. Its parent restarts it."""
    try:
        watcher.run()
    except Exception:
        log.exception("The git watcher of a mount failed.")
        os._exit(1)


def _hash_text(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
