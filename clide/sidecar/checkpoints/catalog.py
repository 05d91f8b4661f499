"""The stored list of checkpoints, and their retention rules.

Field names, or their `name=`, are the keys of the stored format.
"""

from collections.abc import Callable
from typing import Literal

import msgspec

from clide.util.errors import NotFoundError

FORMAT_VERSION = 1
PROTECTION_SECONDS = 7 * 24 * 3600
_MAX_RUN_COUNT = 200

Reason = Literal["start", "run", "periodic", "undo", "manual"]


class Bundle(msgspec.Struct, array_like=True):
    """One restic snapshot: a contiguous range of the stream of file contents."""

    start: int
    size: int
    snapshot: str


class Checkpoint(msgspec.Struct):
    id: int
    time: float
    files: int
    size: int
    skipped: int
    # The start offsets of the bundles that it references.
    bundles: list[int]
    # The last time that it was taken for each reason. An unchanged workspace adds only a reason.
    reasons: dict[Reason, float] = {}
    # The number of files that were skipped because the store is too small.
    over_capacity_count: int = msgspec.field(default=0, name="crowded_out")
    # Damage to the store: the number of files whose content is lost, and whether the manifest is.
    lost_count: int = 0
    is_unreadable: bool = False


class Run(msgspec.Struct):
    checkpoint_id: int
    start_time: float
    agent: str | None = None


class Undo(msgspec.Struct):
    """Undoing `paths` to the checkpoint `saved_id` reverts it."""

    target_id: int
    saved_id: int
    time: float
    # Empty for the whole project.
    paths: list[bytes]


class CheckpointCatalog(msgspec.Struct):
    version: int = FORMAT_VERSION
    checkpoints: list[Checkpoint] = []
    bundles: list[Bundle] = []
    next_id: int = 1
    stream_end: int = 0
    box_start_time: float = msgspec.field(default=0, name="box_started")
    # The checkpoints from the box's latest start, and from before the latest outermost run.
    start_checkpoint_id: int | None = msgspec.field(default=None, name="at_start")
    run_checkpoint_id: int | None = msgspec.field(default=None, name="before_run")
    # The error message of the last attempt, if it failed.
    last_error: str | None = msgspec.field(default=None, name="problem")
    # The latest runs, oldest first.
    runs: list[Run] = []
    # Set when damage is found, and cleared by `clide checkpoints verify`.
    has_unreviewed_damage: bool = False
    # The latest undo that changed a file.
    last_undo: Undo | None = None

    @property
    def newest(self) -> Checkpoint | None:
        return self.checkpoints[-1] if self.checkpoints else None

    @property
    def default_id(self) -> int | None:
        return self.run_checkpoint_id or self.start_checkpoint_id

    def get_checkpoint(self, checkpoint_id: int | None) -> Checkpoint:
        for checkpoint in self.checkpoints:
            if checkpoint.id == (self.default_id if checkpoint_id is None else checkpoint_id):
                return checkpoint
        if checkpoint_id is None:
            raise NotFoundError(
                "There is no checkpoint from before a run or from the box's start. Specify one"
                " that `clide checkpoints` lists."
            )
        raise NotFoundError(
            f"There is no checkpoint {checkpoint_id}. `clide checkpoints` lists them."
        )

    def describe_damage(self) -> str | None:
        if not self.has_unreviewed_damage:
            return None
        count = sum(
            bool(checkpoint.lost_count or checkpoint.is_unreadable)
            for checkpoint in self.checkpoints
        )
        effect = f", and {count} of its checkpoints lost files" if count else ""
        return f"The checkpoint store was damaged{effect}. Run `clide checkpoints verify`."

    def record_run(self, run: Run, *, is_outermost: bool) -> None:
        # A finished run that did not modify the project has nothing to undo.
        retained = [
            previous
            for previous in self.runs
            if not is_outermost or previous.checkpoint_id != run.checkpoint_id
        ]
        self.runs = [*retained, run][-_MAX_RUN_COUNT:]

    def list_runs_since(self, target: Checkpoint) -> list[Run]:
        """A run that predates `runs` is inferred from the reason of its checkpoint."""
        recorded_ids = {run.checkpoint_id for run in self.runs}
        unrecorded = [
            Run(checkpoint.id, checkpoint.reasons["run"])
            for checkpoint in self.checkpoints
            if "run" in checkpoint.reasons and checkpoint.id not in recorded_ids
        ]
        return [run for run in (*unrecorded, *self.runs) if run.checkpoint_id >= target.id]

    def is_protected(
        self, checkpoint: Checkpoint, now: float, is_run_active: Callable[[int], bool]
    ) -> bool:
        """Only time or the operator ends protection, so the agent cannot shorten it."""
        times = [time for reason, time in checkpoint.reasons.items() if reason != "periodic"]
        return (
            checkpoint.id in (self.start_checkpoint_id, self.run_checkpoint_id)
            or any(now - time < PROTECTION_SECONDS for time in times)
            or ("run" in checkpoint.reasons and is_run_active(checkpoint.id))
        )
