"""The methods of the `checkpoints` container's checkpoint service, and its client."""

import socket
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal, NamedTuple, TypedDict

from clide.ipc import checkpoint_results as results
from clide.ipc import client, server
from clide.ipc.protocol import (
    Handler,
    Limits,
    Method,
    NoParams,
    ProgressCallback,
    Request,
    Result,
)
from clide.runtime import paths
from clide.util.errors import PrerequisiteError

_LIMITS = Limits(max_request_bytes=1 << 20)
_MAX_CLIENT_COUNT = 32
NO_RESPONSE_MESSAGE = (
    "No response from the checkpoints service. Start it with `clide up` or `docker compose up -d`."
)

# None selects the checkpoint from before the last run, and "start" the one from the box's start.
CheckpointId = int | Literal["start"] | None


class CheckpointParams(NamedTuple):
    id: CheckpointId = None


class Selection(NamedTuple):
    id: CheckpointId = None
    # Empty for the whole project.
    paths: Sequence[str] = ()


class DiffParams(NamedTuple):
    id: CheckpointId = None
    paths: Sequence[str] = ()
    patch: bool = False


class UndoParams(NamedTuple):
    id: CheckpointId = None
    paths: Sequence[str] = ()
    # Identifies the preview that the operator confirmed.
    token: str | None = None


class DropParams(NamedTuple):
    # Pairs of a first and a last id.
    ranges: Sequence[tuple[int, int]]


class AcknowledgeParams(NamedTuple):
    # The fingerprint that was shown, by path.
    fingerprints: Mapping[str, str]


class BeforeRunParams(NamedTuple):
    agent: str | None = None


class Progress(TypedDict):
    stage: str
    done: int
    total: int


class BeforeRunResult(TypedDict):
    # None if checkpoints are off.
    id: int | None
    # How many files did not fit in the store.
    crowded_out: int


LIST = Method("list", NoParams, results.ListResult)
LIST_SKIPPED = Method("skipped", CheckpointParams, results.SkippedResult)
TAKE = Method("take", NoParams, results.TakeResult)
DROP = Method("drop", DropParams, results.DropResult)
DIFF = Method("diff", DiffParams, results.DiffResult)
GET_OVERVIEW = Method("overview", CheckpointParams, results.OverviewResult)
PREVIEW_UNDO = Method("preview", Selection, results.PreviewResult)
UNDO = Method("undo", UndoParams, results.UndoResult)
ACKNOWLEDGE = Method("acknowledge", AcknowledgeParams, results.WarningList)
VERIFY = Method("verify", NoParams, results.VerifyResult)
# The only method on the agent's socket.
BEFORE_RUN = Method("before_run", BeforeRunParams, BeforeRunResult)


def send_request(
    path: Path,
    request: Request[Result],
    timeout_seconds: float | None = None,
    on_progress: ProgressCallback | None = None,
) -> Result:
    """Send `request` to a socket of the `checkpoints` container."""
    return client.send_request(
        path,
        request,
        timeout_seconds=timeout_seconds,
        on_progress=on_progress,
        no_response_message=NO_RESPONSE_MESSAGE,
    )


def start_server(listener: socket.socket, handlers: Sequence[Handler]) -> None:
    """Serve a socket of the `checkpoints` container in the background."""
    arguments = (listener, handlers, _LIMITS, _MAX_CLIENT_COUNT, "clide logs --checkpoints")
    threading.Thread(target=server.serve_in_threads, args=arguments, daemon=True).start()


def require_sidecar() -> None:
    if not paths.has_sidecar():
        raise PrerequisiteError(
            "Plain `docker run` has no checkpoints. Use Compose, or `clide up`."
        )
