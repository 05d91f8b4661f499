"""The results of the checkpoint service's methods. `--json` prints them, so the keys are fixed."""

from typing import NotRequired, TypedDict


class CheckpointInfo(TypedDict):
    id: int
    time: float
    files: int
    size: int
    skipped: int
    reasons: list[str]
    protected: bool
    # How many files damage to the store has destroyed.
    lost: int


class TakeResult(CheckpointInfo):
    damage: str | None


class SelectedPath(TypedDict):
    path: str


class LastUndo(TypedDict):
    checkpoint: int
    saved: int
    time: float
    # Empty for the whole project.
    paths: list[SelectedPath]


class ListResult(TypedDict):
    enabled: bool
    # Why the last checkpoint could not be taken.
    problem: str | None
    damage: str | None
    last_run_time: float | None
    used: int
    bound: int
    default: int | None
    checkpoints: list[CheckpointInfo]
    last_undo: LastUndo | None


class PathReason(TypedDict):
    path: str
    why: str


class SkippedResult(TypedDict):
    id: int
    skipped: list[PathReason]


class DropResult(TypedDict):
    dropped: list[int]
    used: int


class DamagedCheckpoint(TypedDict):
    id: int
    # None if the manifest is itself lost.
    lost_paths: list[str] | None


class VerifyResult(TypedDict):
    had_damage: bool
    checkpoints: list[DamagedCheckpoint]


class SkippedRow(PathReason):
    state: str
    host_runs: str | None


class ChangedPath(TypedDict):
    path: str
    change: str
    # What a host would run the file as.
    host_runs: str | None


class ChangeRow(ChangedPath):
    kind: str
    in_git: bool
    patch: NotRequired[str]


class WarningRow(ChangedPath):
    checkpoint: int | None
    fingerprint: str


class WarningList(TypedDict):
    warnings: list[WarningRow]


class Diff(WarningList):
    changes: list[ChangeRow]
    skipped: list[SkippedRow]
    agent_is_running: bool


class DiffResult(Diff):
    checkpoint: CheckpointInfo


class OverviewResult(WarningList):
    """Its lists are truncated, and its counts are not."""

    checkpoint: CheckpointInfo
    warning_count: int
    changes: list[ChangeRow]
    changed: int
    changed_in_git: int
    skipped: list[SkippedRow]


class CommitRow(TypedDict):
    id: str
    author: str
    subject: str


RefReset = TypedDict("RefReset", {"ref": str, "from": str, "to": str, "backup": str | None})


class RefSummary(TypedDict):
    commits: list[CommitRow]
    commit_count: int
    is_commit_count_capped: bool
    reset: list[RefReset]
    retained: list[str]
    restored: list[str]
    retained_stash_count: int
    restored_stash_count: int
    checkout: str | None


class RepositorySummary(RefSummary):
    path: str
    is_new: bool


class ProcessRow(TypedDict):
    pid: int
    name: str
    path: str


class RunRow(TypedDict):
    agent: str | None
    time: float
    is_running: bool


class PlanEffects(TypedDict):
    changes: list[ChangeRow]
    repositories: list[RepositorySummary]
    processes: list[ProcessRow]
    # The paths that are not restored.
    left: list[PathReason]


class UndoReport(PlanEffects):
    runs: list[RunRow]
    skipped: list[SkippedRow]


class Preview(UndoReport):
    agent_is_running: bool
    token: str


class PreviewResult(Preview):
    checkpoint: CheckpointInfo


class Outcome(UndoReport):
    # The checkpoint that reverts this undo. None if there was nothing to undo.
    saved: int | None
    undone: int


class UndoResult(Outcome):
    checkpoint: CheckpointInfo
