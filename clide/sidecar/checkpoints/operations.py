"""The operator's methods. Each runs on the service's worker thread."""

import logging
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress

from clide.ipc import checkpoints
from clide.ipc.checkpoint_results import (
    ChangeRow,
    CheckpointInfo,
    DamagedCheckpoint,
    DiffResult,
    DropResult,
    LastUndo,
    ListResult,
    OverviewResult,
    PreviewResult,
    SkippedResult,
    SkippedRow,
    TakeResult,
    UndoResult,
    VerifyResult,
    WarningList,
)
from clide.ipc.protocol import NoParams
from clide.lib.checkpoints.manifest import format_path
from clide.sidecar.checkpoints.catalog import Checkpoint, CheckpointCatalog, Undo
from clide.sidecar.checkpoints.manager import REREAD_EVERYTHING, CheckpointManager
from clide.util.errors import ClideError, InvalidSettingsError, escape_text

_MAX_OVERVIEW_ROW_COUNT = 200
_DISABLED_MESSAGE = "Checkpoints are off. Remove CLIDE_CHECKPOINTS from .env."

log = logging.getLogger(__name__)


def list_checkpoints(manager: CheckpointManager, _: NoParams) -> ListResult:
    catalog = manager.store.catalog
    return {
        "enabled": manager.options.enabled,
        "problem": catalog.last_error,
        "damage": catalog.describe_damage(),
        "last_run_time": catalog.runs[-1].start_time if catalog.runs else None,
        "used": manager.store.get_used_bytes(),
        "bound": manager.options.size,
        "default": catalog.default_id,
        "checkpoints": [
            _describe_checkpoint(manager, checkpoint)
            for checkpoint in reversed(catalog.checkpoints)
        ],
        "last_undo": _describe_last_undo(catalog),
    }


def list_skipped_paths(
    manager: CheckpointManager, params: checkpoints.CheckpointParams
) -> SkippedResult:
    newest = manager.store.catalog.newest
    target = newest if params.id is None and newest else _get_target(manager, params.id)
    skipped = manager.store.read_manifest(target).skipped.items()
    return {
        "id": target.id,
        "skipped": [{"path": format_path(path), "why": reason} for path, reason in skipped],
    }


def take_checkpoint(manager: CheckpointManager, _: NoParams) -> TakeResult:
    if not manager.options.enabled:
        raise InvalidSettingsError(_DISABLED_MESSAGE)
    checkpoint = manager.take_checkpoint("manual")
    return {
        **_describe_checkpoint(manager, checkpoint),
        "damage": manager.store.catalog.describe_damage(),
    }


def verify_store(manager: CheckpointManager, _: NoParams) -> VerifyResult:
    """Read the whole store, store again what was damaged, and clear the health report."""
    catalog = manager.store.catalog
    manager.check_store(REREAD_EVERYTHING)
    if (had_damage := catalog.has_unreviewed_damage) and manager.options.enabled:
        manager.take_checkpoint("periodic")
    rows: list[DamagedCheckpoint] = [
        {"id": checkpoint.id, "lost_paths": _list_lost_paths(manager, checkpoint)}
        for checkpoint in catalog.checkpoints
        if checkpoint.lost_count or checkpoint.is_unreadable
    ]
    catalog.has_unreviewed_damage = False
    manager.store.commit_catalog()
    return {"had_damage": had_damage, "checkpoints": rows}


def acknowledge_warnings(
    manager: CheckpointManager, params: checkpoints.AcknowledgeParams
) -> WarningList:
    manager.warnings.acknowledge_files(params.fingerprints)
    return {"warnings": manager.list_warnings()}


def drop_checkpoints(manager: CheckpointManager, params: checkpoints.DropParams) -> DropResult:
    store = manager.store
    # A repair can fail for lack of the disk space that this request frees.
    with suppress(ClideError, OSError):
        manager.check_store()
    selected = {checkpoint.id: checkpoint for checkpoint in _select_ranges(manager, params.ranges)}
    store.drop_checkpoints(selected.values())
    store.collect_garbage(manager.options.size)
    manager.checkpoint_generation = -1
    return {"dropped": sorted(selected), "used": store.get_used_bytes()}


def diff_workspace(manager: CheckpointManager, params: checkpoints.DiffParams) -> DiffResult:
    target = _get_target(manager, params.id)
    diff = manager.diff_workspace(target, params.paths, patch=params.patch)
    return {"checkpoint": _describe_checkpoint(manager, target), **diff}


def preview_undo(manager: CheckpointManager, params: checkpoints.Selection) -> PreviewResult:
    target = _get_target(manager, params.id)
    preview = manager.preview_undo(target, params.paths)
    return {"checkpoint": _describe_checkpoint(manager, target), **preview}


def undo_changes(manager: CheckpointManager, params: checkpoints.UndoParams) -> UndoResult:
    target = _get_target(manager, params.id)
    outcome = manager.undo_changes(target, params.paths, params.token)
    if outcome["undone"] and outcome["saved"]:
        paths = list(map(os.fsencode, params.paths))
        manager.store.catalog.last_undo = Undo(target.id, outcome["saved"], time.time(), paths)
        with suppress(OSError):  # The undo has succeeded, and the next commit saves this.
            manager.store.commit_catalog()
    scope = escape_text(" ".join(params.paths))[:200] or "everything"
    log.info("Undid %s to checkpoint %s, saved as %s", scope, target.id, outcome["saved"])
    return {"checkpoint": _describe_checkpoint(manager, target), **outcome}


class OverviewCache:
    """The page polls for the overview, so its diff is reused until the workspace changes."""

    def __init__(self) -> None:
        self._key: object = None
        self._changes: list[ChangeRow] = []
        self._skipped: list[SkippedRow] = []
        self._change_count = self._git_change_count = 0

    def get_overview(
        self, manager: CheckpointManager, params: checkpoints.CheckpointParams
    ) -> OverviewResult:
        """Return the first rows of a diff, and the number of rows."""
        target = _get_target(manager, params.id)
        if self._key != (target.id, manager.options, manager.activity.get_generation()):
            self._refresh_diff(manager, target)
        warnings = manager.list_warnings()
        return {
            "checkpoint": _describe_checkpoint(manager, target),
            "warnings": warnings[:_MAX_OVERVIEW_ROW_COUNT],
            "warning_count": len(warnings),
            "changes": self._changes,
            "changed": self._change_count,
            "changed_in_git": self._git_change_count,
            "skipped": self._skipped,
        }

    def _refresh_diff(self, manager: CheckpointManager, target: Checkpoint) -> None:
        diff = manager.diff_workspace(target, [])
        listed_rows = [row for row in diff["changes"] if row["host_runs"] or not row["in_git"]]
        self._key = (target.id, manager.options, manager.scan_generation)
        self._changes = listed_rows[:_MAX_OVERVIEW_ROW_COUNT]
        self._skipped = diff["skipped"][:_MAX_OVERVIEW_ROW_COUNT]
        self._change_count = len(listed_rows)
        self._git_change_count = len(diff["changes"]) - len(listed_rows)


def _get_target(manager: CheckpointManager, checkpoint_id: checkpoints.CheckpointId) -> Checkpoint:
    catalog = manager.store.catalog
    if not (catalog.checkpoints or manager.options.enabled):
        raise InvalidSettingsError(_DISABLED_MESSAGE)
    return catalog.get_checkpoint(
        catalog.start_checkpoint_id if checkpoint_id == "start" else checkpoint_id
    )


def _select_ranges(
    manager: CheckpointManager, ranges: Sequence[tuple[int, int]]
) -> Iterator[Checkpoint]:
    """Raise NotFoundError for a range that holds no checkpoint."""
    catalog = manager.store.catalog
    for first_id, last_id in ranges:
        matches = [c for c in catalog.checkpoints if first_id <= c.id <= last_id]
        yield from matches or [catalog.get_checkpoint(first_id)]


def _describe_checkpoint(manager: CheckpointManager, checkpoint: Checkpoint) -> CheckpointInfo:
    return {
        "id": checkpoint.id,
        "time": checkpoint.time,
        "files": checkpoint.files,
        "size": checkpoint.size,
        "skipped": checkpoint.skipped,
        "reasons": list(checkpoint.reasons),
        "protected": manager.store.is_protected(checkpoint),
        "lost": checkpoint.files if checkpoint.is_unreadable else checkpoint.lost_count,
    }


def _describe_last_undo(catalog: CheckpointCatalog) -> LastUndo | None:
    """Return None if the checkpoint that would revert it has been dropped."""
    undo = catalog.last_undo
    if not undo or all(checkpoint.id != undo.saved_id for checkpoint in catalog.checkpoints):
        return None
    return {
        "checkpoint": undo.target_id,
        "saved": undo.saved_id,
        "time": undo.time,
        "paths": [{"path": format_path(path)} for path in undo.paths],
    }


def _list_lost_paths(manager: CheckpointManager, checkpoint: Checkpoint) -> list[str] | None:
    """Return None if the checkpoint's manifest is itself lost."""
    if checkpoint.is_unreadable:
        return None
    entries = manager.store.read_manifest(checkpoint).entries
    return [format_path(path) for path, entry in entries.items() if entry.is_lost]
