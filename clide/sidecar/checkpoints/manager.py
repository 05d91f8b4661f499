"""Takes, compares and restores checkpoints. Not thread-safe: the caller serializes all calls."""

import logging
import math
import os
import socket
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from clide.ipc.checkpoint_options import CheckpointOptions
from clide.ipc.checkpoint_results import Diff, Outcome, PlanEffects, Preview, RunRow, WarningRow
from clide.ipc.sidecar_config import SidecarConfig, is_locked
from clide.lib.checkpoints import run_lock, undo_lock
from clide.lib.checkpoints.manifest import Manifest, format_path, is_within
from clide.lib.workspace.skip_policy import SkipPolicy
from clide.lib.workspace.workspace import Workspace
from clide.runtime import paths
from clide.sidecar.checkpoints import capacity, changes, repair, undo_executor
from clide.sidecar.checkpoints.activity import ActivityMonitor
from clide.sidecar.checkpoints.box_processes import DEFAULT_TIMEOUT_SECONDS, BoxProcesses
from clide.sidecar.checkpoints.catalog import Checkpoint, Reason, Run
from clide.sidecar.checkpoints.changes import Change
from clide.sidecar.checkpoints.checkpoint_writer import CheckpointWriter
from clide.sidecar.checkpoints.database_copies import DatabaseCopies
from clide.sidecar.checkpoints.diff import DiffBuilder, describe_change, describe_skipped_paths
from clide.sidecar.checkpoints.host_warnings import HostWarnings
from clide.sidecar.checkpoints.integrity import RereadLimit
from clide.sidecar.checkpoints.scanner import WorkspaceScanner
from clide.sidecar.checkpoints.store import CheckpointStore, DamagedDataError
from clide.sidecar.checkpoints.stream import StreamReader
from clide.sidecar.checkpoints.undo_plan import REASON_DAMAGED, UndoPlan
from clide.util.errors import ClideError, ConflictError, StorageError

# Receives the stage, the completed amount, and the total or 0.
ProgressCallback = Callable[[str, int, int], None]
_MAX_RETRY_COUNT = 2
_MAX_START_SCAN_DELAY_SECONDS = 30
REREAD_NOTHING = RereadLimit()
REREAD_EVERYTHING = RereadLimit(math.inf)
# Undo deletes files on the assumption that they are stored, so it checks for silent corruption.
_REREAD_BEFORE_UNDO = RereadLimit(64 << 20)

log = logging.getLogger(__name__)


class CheckpointManager:
    """`shared_directory` is the directory on which running agents hold their locks."""

    def __init__(
        self,
        root: Path,
        store_directory: Path,
        shared_directory: Path,
        on_progress: ProgressCallback,
        read_config: Callable[[], SidecarConfig],
        pause_listener: socket.socket | None,
    ) -> None:
        self._root, self._shared_directory, self._on_progress = root, shared_directory, on_progress
        self._store_directory, self._read_config = store_directory, read_config
        self.store = CheckpointStore(
            store_directory, partial(run_lock.is_run_active, shared_directory)
        )
        self.warnings = HostWarnings(store_directory)
        self._is_box_running = partial(is_locked, shared_directory / paths.RUNNING_LOCK.name)
        self._processes = BoxProcesses(pause_listener, self._is_box_running)
        self.options = CheckpointOptions()
        self.activity = ActivityMonitor()
        # The activity generation at the last scan, and at the last checkpoint attempt.
        self.scan_generation = self.checkpoint_generation = -1

    def check_store(self, limit: RereadLimit = REREAD_NOTHING) -> bool:
        """Repair any damage, and return whether there was some."""
        if has_damage := repair.check_and_repair_store(self.store, limit, self._on_progress):
            log.warning("The checkpoint store was damaged, and has been repaired.")
            self.checkpoint_generation = -1
        return has_damage

    def take_checkpoint(self, reason: Reason, agent: str | None = None) -> Checkpoint:
        catalog = self.store.catalog
        # Checked first, because a nested agent could terminate its parent while it waits.
        is_outermost = reason == "run" and not run_lock.is_run_active(self._shared_directory)
        try:
            self.check_store()
            with Workspace(self._root) as workspace:
                checkpoint = self._save_with_consistent_git(workspace)
        except (ClideError, OSError) as error:
            catalog.last_error = _describe_error(error)
            with suppress(OSError):
                self.store.commit_catalog()
            raise StorageError(catalog.last_error) from None
        if reason == "start":
            catalog.start_checkpoint_id = checkpoint.id
        if reason == "run":
            catalog.record_run(Run(checkpoint.id, time.time(), agent), is_outermost=is_outermost)
        if is_outermost or (reason == "run" and not catalog.default_id):
            catalog.run_checkpoint_id = checkpoint.id
        catalog.last_error = None
        self._commit_checkpoint(checkpoint, reason, None)
        return checkpoint

    def diff_workspace(
        self, target: Checkpoint, paths: Sequence[str], *, patch: bool = False
    ) -> Diff:
        base = self.store.read_manifest(target)
        with Workspace(self._root) as workspace, StreamReader(self.store) as reader:
            current, _ = self._scan_workspace(workspace, target, base)
            selected_paths = changes.resolve_selected_paths(paths, base, current)
            rows = DiffBuilder(workspace, reader).build_rows(
                changes.compute_changes(base, current, selected_paths), patch=patch
            )
        return {
            "changes": rows,
            "skipped": describe_skipped_paths(base, current, selected_paths),
            "warnings": self.list_warnings(selected_paths),
            "agent_is_running": run_lock.is_run_active(self._shared_directory),
        }

    def list_warnings(self, selected_paths: Collection[bytes] = ()) -> list[WarningRow]:
        """Each row's checkpoint is one that still exists, to compare the file with."""
        ids = [
            checkpoint.id
            for checkpoint in self.store.catalog.checkpoints
            if not checkpoint.is_unreadable
        ]
        return [
            row
            | {"checkpoint": max((i for i in ids if i <= (row["checkpoint"] or 0)), default=None)}
            for row in self.warnings.list_pending_warnings()
            if not selected_paths or is_within(os.fsencode(row["path"]), selected_paths)
        ]

    def preview_undo(self, target: Checkpoint, paths: Sequence[str]) -> Preview:
        """Return what `undo_changes` would do, with a token that restricts it to exactly that."""
        self.check_store()
        base = self.store.read_manifest(target)
        with (
            Workspace(self._root, override_permissions=True) as workspace,
            StreamReader(self.store) as reader,
        ):
            current, _ = self._scan_workspace(workspace, target, base)
            plan = UndoPlan(workspace, reader, (base, current), paths, self._store_directory)
            run_rows = self._describe_runs(target)
            token = plan.compute_token(run_rows)
            plan.find_writers(self._processes, kill=False)
        return {
            **_describe_plan(plan, plan.changes, plan.unrestored),
            "runs": run_rows,
            "skipped": describe_skipped_paths(base, current, plan.selected_paths),
            "agent_is_running": run_lock.is_run_active(self._shared_directory),
            "token": token,
        }

    def undo_changes(
        self, target: Checkpoint, paths: Sequence[str], token: str | None = None
    ) -> Outcome:
        """With the `token` of a preview, change nothing if the preview is out of date."""
        with _abort_undo_on_error():
            self.check_store(_REREAD_BEFORE_UNDO)
        with self._processes.pause_processes(DEFAULT_TIMEOUT_SECONDS):
            outcome, has_read_error = self._undo_while_paused(target, paths, token)
            damaged_paths = [row["path"] for row in outcome["left"] if row["why"] == REASON_DAMAGED]
            if has_read_error and self.check_store(REREAD_EVERYTHING) and damaged_paths:
                # The repair may have salvaged files that are located after the damaged range.
                retry, _ = self._undo_while_paused(target, damaged_paths, None)
                retried_paths = {row["path"] for row in (*retry["changes"], *retry["left"])}
                outcome["left"] = [r for r in outcome["left"] if r["path"] not in retried_paths]
                outcome["changes"] += retry["changes"]
                outcome["processes"] += retry["processes"]
                outcome["repositories"] += retry["repositories"]
                outcome["left"] += retry["left"]
                outcome["undone"] = len(outcome["changes"])
        return outcome

    def _undo_while_paused(
        self, target: Checkpoint, paths: Sequence[str], token: str | None
    ) -> tuple[Outcome, bool]:
        """Return the outcome, and whether reading from the store has failed."""
        base, has_lost_files = self.store.read_manifest(target), target.lost_count > 0
        with (
            Workspace(self._root, override_permissions=True) as workspace,
            StreamReader(self.store) as reader,
        ):
            with _abort_undo_on_error():
                saved, current = self._save_for_undo(workspace, target, base)
                self._commit_checkpoint(saved, "undo", target.id)
                # What undo writes while the box is stopped must not be attributed to the operator.
                self.warnings.state.stopped_box_start = None
                self.warnings.save_state()
            if has_lost_files:
                # The new checkpoint may have supplied their content.
                base = self.store.read_manifest(target)
            plan = UndoPlan(workspace, reader, (base, current), paths, self._store_directory)
            run_rows = self._describe_runs(target)
            if token and token != plan.compute_token(run_rows):
                raise ConflictError(
                    "Nothing was undone, since the project has changed after the preview."
                    " Undo again to see the new list, or first stop the agent with `clide halt`."
                )
            plan.find_writers(self._processes, kill=True)
            workspace.clear_parent_cache()
            with undo_lock.hold_lock(self._store_directory):
                undone, unrestored = undo_executor.execute_undo(
                    plan,
                    workspace,
                    reader,
                    lambda file_count: self._on_progress("undoing", file_count, len(plan.changes)),
                )
        return {
            **_describe_plan(plan, undone, plan.unrestored | unrestored),
            "runs": run_rows,
            "saved": saved.id,
            "undone": len(undone),
            "skipped": describe_skipped_paths(base, current, plan.selected_paths),
        }, reader.has_failed

    def _describe_runs(self, target: Checkpoint) -> list[RunRow]:
        return [
            {
                "agent": run.agent,
                "time": run.start_time,
                "is_running": run_lock.is_run_active(self._shared_directory, run.checkpoint_id),
            }
            for run in self.store.catalog.list_runs_since(target)
        ]

    def _scan_workspace(
        self, workspace: Workspace, target: Checkpoint | None, base: Manifest
    ) -> tuple[Manifest, Manifest]:
        """Return the manifests of the workspace and of the newest intact checkpoint."""
        previous_id, previous = 0, Manifest()
        for checkpoint in reversed(self.store.catalog.checkpoints):
            with suppress(DamagedDataError):
                previous = base if checkpoint is target else self.store.read_manifest(checkpoint)
                previous_id = checkpoint.id
                break

        def on_directory(dir_fd: int, file_count: int) -> None:
            self.activity.watch_directory(dir_fd)
            self._on_progress("scanning", file_count, 0)

        self.scan_generation = self.activity.begin_scan()
        skip_policy = SkipPolicy(workspace, self.options, [previous], base)
        was_box_running = self._is_box_running()
        try:
            manifest = WorkspaceScanner(
                workspace, skip_policy, previous, base, on_directory
            ).scan_workspace()
        except ClideError:
            self.activity.invalidate_scan()
            raise
        capacity.trim_to_capacity(manifest, previous, self.options.size)
        if previous_id:
            self._update_warnings(workspace, (previous_id, previous), manifest, was_box_running)
        return manifest, previous

    def _update_warnings(
        self,
        workspace: Workspace,
        baseline: tuple[int, Manifest],
        current: Manifest,
        was_box_running: bool,
    ) -> None:
        """Changes between a scan of the stopped box and its next start are the operator's."""
        warnings, config, catalog = self.warnings, self._read_config(), self.store.catalog
        if not warnings.has_saved_state:
            with suppress(ClideError):
                default_checkpoint = catalog.get_checkpoint(None)
                baseline = default_checkpoint.id, self.store.read_manifest(default_checkpoint)
        last_start = warnings.state.stopped_box_start
        if was_box_running:
            is_starting = time.time() - config.box_started < _MAX_START_SCAN_DELAY_SECONDS
            was_stopped = (
                is_starting and last_start is not None and last_start == config.previous_start
            )
        else:
            was_stopped = last_start == config.box_started
        with StreamReader(self.store) as reader:
            warnings.update_records(
                workspace, reader, baseline, current, accept_changes=was_stopped
            )
        is_stopped = (
            not was_box_running and (self._shared_directory / paths.RUNNING_LOCK.name).exists()
        )
        warnings.state.stopped_box_start = config.box_started if is_stopped else None
        # A full disk must not prevent `clide diff` from reporting them.
        with suppress(OSError):
            warnings.save_state()

    def _save_with_consistent_git(self, workspace: Workspace) -> Checkpoint:
        """Retry if git wrote meanwhile: the checkpoint could have a branch without its objects."""
        # A tenth is reserved for undo's own checkpoint, so that the agent cannot use up its space.
        save = partial(self._save_manifest, workspace, self.options.size * 9 // 10, None)
        manifest, previous = self._scan_workspace(workspace, None, Manifest())
        self.checkpoint_generation = self.scan_generation
        checkpoint, saved = save(manifest, previous)
        for _ in range(_MAX_RETRY_COUNT):
            if (
                self.activity.get_generation() == self.scan_generation
                or saved.get_git_contents() == previous.get_git_contents()
            ):
                break
            workspace.clear_parent_cache()
            manifest, previous = self._scan_workspace(workspace, None, Manifest())
            if manifest.get_git_contents() == previous.get_git_contents():
                break
            # It is retained, because it may be the only copy of what has just been deleted.
            self._commit_checkpoint(checkpoint, "periodic", None)
            checkpoint, saved = save(manifest, previous)
        return checkpoint

    def _save_for_undo(
        self, workspace: Workspace, target: Checkpoint, base: Manifest
    ) -> tuple[Checkpoint, Manifest]:
        """If the store is nearly full, use half the free space, so that the next undo fits too."""
        manifest, previous = self._scan_workspace(workspace, target, base)
        capacity_bytes, full_manifest = (
            self.options.size,
            Manifest(dict(manifest.entries), dict(manifest.skipped)),
        )
        with suppress(ClideError):
            return self._save_manifest(
                workspace, capacity_bytes, target.id, full_manifest, previous
            )
        capacity.trim_unstored_files(manifest, self.store.get_free_bytes(capacity_bytes) // 2)
        return self._save_manifest(workspace, capacity_bytes, target.id, manifest, previous)

    def _save_manifest(
        self,
        workspace: Workspace,
        capacity_bytes: int,
        pinned_id: int | None,
        manifest: Manifest,
        previous: Manifest,
    ) -> tuple[Checkpoint, Manifest]:
        newest = self.store.catalog.newest
        with DatabaseCopies(workspace, self._processes, self._store_directory) as copies:
            copies.copy_changed_databases(manifest, previous)
            is_reusable = newest and not (newest.lost_count or newest.is_unreadable)
            if newest and is_reusable and manifest.has_same_entries(previous):
                self._update_stat_hashes(newest, previous, manifest, capacity_bytes)
                return newest, previous
            on_bytes = partial(self._on_progress, "saving")
            try:
                checkpoint = CheckpointWriter(
                    self.store, manifest, capacity_bytes, pinned_id, on_bytes
                ).write_checkpoint(workspace, copies)
            except ClideError:
                # Free the partial data, which would take the space of a later, smaller checkpoint.
                with suppress(ClideError, OSError):
                    self.store.collect_garbage(self.options.size)
                raise
        repair.relink_lost_files(self.store, manifest)
        return checkpoint, manifest

    def _update_stat_hashes(
        self, newest: Checkpoint, previous: Manifest, manifest: Manifest, capacity_bytes: int
    ) -> None:
        """Store the newer stat hashes, so that the next scan need not read those files."""
        is_stale = False
        for path, entry in manifest.entries.items():
            if (old := previous.entries[path]).stat_hash != entry.stat_hash:
                old.stat_hash, is_stale = entry.stat_hash, True
        if is_stale and len(encoded := previous.to_bytes()) < self.store.get_free_bytes(
            capacity_bytes
        ):
            self.store.write_manifest(newest.id, encoded)

    def _commit_checkpoint(
        self, checkpoint: Checkpoint, reason: Reason, pinned_id: int | None
    ) -> None:
        if reason != "periodic" or not checkpoint.reasons:
            checkpoint.reasons = checkpoint.reasons | {reason: time.time()}
        self.store.commit_catalog()
        self.store.integrity.record_new_files()
        self.store.apply_retention(self.options.size, pinned_id)


@contextmanager
def _abort_undo_on_error() -> Iterator[None]:
    try:
        yield
    except (ClideError, OSError) as error:
        raise StorageError(
            "Nothing was undone, since the present state could not be saved."
            f" {_describe_error(error)}"
        ) from None


def _describe_plan(
    plan: UndoPlan, applied: Sequence[Change], unrestored: dict[bytes, str]
) -> PlanEffects:
    unrestored_paths = set(map(format_path, unrestored))
    return {
        "changes": list(map(describe_change, applied)),
        "repositories": [s for s in plan.repository_summaries if s["path"] not in unrestored_paths],
        "processes": [
            {"pid": writer.pid, "name": writer.name, "path": format_path(writer.paths[0])}
            for writer in plan.writers
        ],
        "left": [
            {"path": format_path(path), "why": reason}
            for path, reason in sorted(unrestored.items())
        ],
    }


def _describe_error(error: ClideError | OSError) -> str:
    if isinstance(error, OSError):
        return f"{error.strerror}. Check Docker's disk, and the project's."
    return str(error)
