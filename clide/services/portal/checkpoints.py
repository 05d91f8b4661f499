"""The API for checkpoints, changes and undo. Times are Unix timestamps.

The Struct classes' names are published in the OpenAPI document.
"""

import asyncio
import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Annotated, TypeVar
from urllib.parse import quote, unquote_to_bytes

import msgspec
from msgspec import Meta, Struct

from clide.ipc import checkpoints, gitwatch
from clide.ipc.protocol import Request, Result
from clide.lib.audit_log.audit_logger import AuditLogger
from clide.lib.checkpoints import undo_report
from clide.runtime import paths
from clide.services.portal.api import Caller, Operation
from clide.util.errors import ClideError, InvalidInputError, escape_text

SchemaT = TypeVar("SchemaT")
EncodedPath = Annotated[str, Meta(description="Percent-encoded, since a name need not be UTF-8.")]
_READ_TIMEOUT_SECONDS = 30


class Checkpoint(Struct):
    id: int
    time: float
    reasons: list[str]
    protected: bool
    files: int
    size: int
    skipped: int
    lost: Annotated[int, Meta(description="The number of files lost to store corruption.")]


class SelectedPath(Struct):
    path: EncodedPath
    name: str


class LastUndo(Struct):
    """Undoing `paths` to the checkpoint `saved` reverts it. No paths mean the whole project."""

    checkpoint: int
    saved: int
    time: float
    paths: list[SelectedPath]


class CheckpointList(Struct):
    """Newest first. `problem` says why the last one could not be taken."""

    enabled: bool
    problem: str | None
    damage: str | None
    last_run_time: float | None
    used: int
    bound: int
    default: int | None
    checkpoints: list[Checkpoint]
    last_undo: LastUndo | None


class Change(Struct):
    """`name` is the path for display. `host_runs` says what a host would run the file as."""

    path: EncodedPath
    name: str
    change: str
    kind: str
    host_runs: str | None
    patch: str | None = None


class SkippedPath(Struct):
    name: str
    why: str
    state: str
    host_runs: str | None


class Finding(Struct):
    """An entry that the git watch quarantined. `text` is written by the agent."""

    id: str
    name: str
    what: str
    text: str
    time: float


class HostWarning(Struct):
    """A changed file that a host may run. It is listed until it is acknowledged or undone.

    `checkpoint` is from before the change. `fingerprint` identifies the present version.
    """

    path: EncodedPath
    name: str
    host_runs: str
    checkpoint: int | None
    fingerprint: str


class Acknowledgement(Struct, forbid_unknown_fields=True):
    path: EncodedPath
    fingerprint: str


class Changes(Struct):
    """Up to 200 of the `changed` files, with those that a host may run first."""

    checkpoint: Checkpoint
    changes: list[Change]
    changed: int
    changed_in_git: int
    skipped: list[SkippedPath]
    warnings: list[HostWarning]
    warning_count: int


class Project(Struct):
    """`problem` says why a part is missing."""

    now: float
    findings: list[Finding] = []
    listing: CheckpointList | None = None
    since: Changes | None = None
    problem: str | None = None


class Selection(Struct, forbid_unknown_fields=True):
    """With no paths, the whole project."""

    id: int
    paths: list[EncodedPath] = []


class UndoRequest(Selection, forbid_unknown_fields=True):
    """With the `token` of a preview, nothing is undone if that preview is out of date."""

    token: str | None = None


class Diff(Struct):
    changes: list[Change]


class UnrestoredPath(Struct):
    name: str
    why: str


class Preview(Struct):
    """`summary` has lines of text: the runs, commits, branches, processes and files concerned."""

    checkpoint: Checkpoint
    summary: list[str]
    change_count: int
    process_count: int
    left: list[UnrestoredPath]
    agent_is_running: bool
    token: str


class UndoResult(Struct):
    """Undoing to the checkpoint `saved` reverts this undo."""

    saved: int
    undone: int
    left: list[UnrestoredPath]
    summary: Annotated[list[str], Meta(description="What happened to branches and processes.")]


class CheckpointApi:
    def __init__(self, audit_logger: AuditLogger) -> None:
        self._audit_logger = audit_logger
        # A slow checkpoint must not occupy the default executor, which the panel uses.
        self._executor = ThreadPoolExecutor(4)

    def get_operations(self) -> list[Operation]:
        return [
            Operation("GET", "/api/project", self.show_project),
            Operation("GET", "/api/project/{checkpoint}", self.show_project_since),
            Operation("POST", "/api/checkpoints", self.take_checkpoint),
            Operation("POST", "/api/diff", self.diff_checkpoint, operation_id="diff"),
            Operation("POST", "/api/undo/preview", self.preview_undo),
            Operation("POST", "/api/undo", self.undo_to_checkpoint, operation_id="undo"),
            Operation("POST", "/api/warnings/acknowledge", self.acknowledge_warning),
            Operation("POST", "/api/findings/{finding}/dismiss", self.dismiss_finding),
        ]

    async def show_project(self) -> Project:
        """Get the checkpoints, git watch findings, and changes since the last run began."""
        return await self._load_project(None)

    async def show_project_since(self, checkpoint: str) -> Project:
        """Get the checkpoints, git watch findings, and changes since this checkpoint."""
        if not (checkpoint.isascii() and checkpoint.isdigit() and len(checkpoint) < 19):
            raise InvalidInputError("Invalid checkpoint id. api/project lists the ids.")
        return await self._load_project(int(checkpoint))

    async def take_checkpoint(self) -> Checkpoint:
        """Take a checkpoint. If nothing has changed, return the newest one."""
        return _convert_response(await self._send_request(checkpoints.TAKE()), Checkpoint)

    async def diff_checkpoint(self, body: Selection) -> Diff:
        """Get the changes since a checkpoint, each with its patch."""
        return _convert_response(
            await self._send_request(checkpoints.DIFF(body.id, _decode_paths(body), patch=True)),
            Diff,
        )

    async def preview_undo(self, body: Selection) -> Preview:
        """Report what an undo would do, without changing anything."""
        preview = await self._send_request(checkpoints.PREVIEW_UNDO(body.id, _decode_paths(body)))
        summary = undo_report.describe_preview(preview, list_all=False, hint="")
        counts = {
            "change_count": len(preview["changes"]),
            "process_count": len(preview["processes"]),
        }
        return _convert_response({**preview, **counts, "changes": [], "summary": summary}, Preview)

    async def undo_to_checkpoint(self, caller: Caller, body: UndoRequest) -> UndoResult:
        """Restore a checkpoint, after saving the current state as another."""
        outcome = await self._send_request(
            checkpoints.UNDO(body.id, _decode_paths(body), body.token)
        )
        summary = undo_report.describe_outcome(outcome, list_all=False)
        result = _convert_response({**outcome, "changes": [], "summary": summary}, UndoResult)
        self._audit_logger.record_event(
            "undo", "made", checkpoint=body.id, saved=result.saved, user=caller.user
        )
        return result

    async def acknowledge_warning(self, body: Acknowledgement) -> None:
        """Remove this version of a file from the list of files that a host may run."""
        fingerprints = {os.fsdecode(unquote_to_bytes(body.path)): body.fingerprint}
        await self._send_request(checkpoints.ACKNOWLEDGE(fingerprints))

    async def dismiss_finding(self, finding: str) -> None:
        """Remove a finding from the list. Only the host's `clide` can restore one."""
        await self._send_request(gitwatch.FORGET_FINDING(finding), paths.GITWATCH_SOCKET)

    async def _load_project(self, checkpoint: int | None) -> Project:
        project = Project(time.time())
        try:
            response = await self._send_request(gitwatch.LIST_FINDINGS(), paths.GITWATCH_SOCKET)
            project.findings = _convert_response(response["findings"], list[Finding])
        except ClideError as error:
            project.problem = escape_text(str(error))
        try:
            project.listing = _convert_response(
                await self._send_request(checkpoints.LIST()), CheckpointList
            )
            changes = await self._send_request(checkpoints.GET_OVERVIEW(checkpoint))
            project.since = _convert_response(changes, Changes)
        except ClideError as error:
            project.problem = escape_text(str(error))
        return project

    async def _send_request(
        self, request: Request[Result], path: Path = paths.CHECKPOINTS_SOCKET
    ) -> Result:
        checkpoints.require_sidecar()
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(
            self._executor, checkpoints.send_request, path, request, _READ_TIMEOUT_SECONDS
        )


def _decode_paths(body: Selection) -> list[str]:
    return [os.fsdecode(unquote_to_bytes(path)) for path in body.paths]


def _convert_response(response: object, schema: type[SchemaT]) -> SchemaT:
    return msgspec.convert(_make_encodable(response), schema)


def _make_encodable(value: object) -> object:
    match value:
        case {"path": str(path), **rest}:
            names = {"path": quote(os.fsencode(path)), "name": escape_text(path)}
            return names | {str(key): _make_encodable(item) for key, item in rest.items()}
        case dict():
            return {key: _make_encodable(item) for key, item in value.items()}
        case list():
            return [_make_encodable(item) for item in value]
        case str():
            return value.encode(errors="backslashreplace").decode()
    return value
