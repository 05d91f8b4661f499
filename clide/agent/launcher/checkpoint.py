"""Requests a checkpoint before an agent starts, unless the user has disabled that."""

import os
import sys
import time

from clide.ipc import checkpoints
from clide.ipc.checkpoint_options import CheckpointOptions
from clide.ipc.protocol import NoResponseError, ProgressCallback
from clide.ipc.sidecar_config import SidecarConfig
from clide.lib.checkpoints import run_lock
from clide.lib.checkpoints.progress import ProgressLine
from clide.runtime import paths
from clide.util.errors import ClideError, build_error, escape_text

_CONNECT_TIMEOUT_SECONDS = 5
_READ_TIMEOUT_SECONDS = 60


def wait_for_checkpoint(agent: str) -> None:
    if not paths.has_sidecar():
        _print_warning("Plain `docker run` has no checkpoints")
    elif not CheckpointOptions.from_settings(SidecarConfig.read_current().settings).enabled:
        return
    elif os.environ.get("CLIDE_CHECKPOINTS") == "0":
        _print_warning("CLIDE_CHECKPOINTS=0 takes no checkpoint")
    elif (result := _create_checkpoint(agent))["id"]:
        run_lock.acquire_run_lock(paths.SIDECAR_VOLUME, result["id"])
        if skipped_count := result["crowded_out"]:
            print(
                f"clide: The checkpoint has no room for {skipped_count:,} of the largest files,"
                " which"
                " `clide checkpoints skipped` lists. Raise CLIDE_CHECKPOINT_SIZE to cover them.",
                file=sys.stderr,
            )


def _create_checkpoint(agent: str) -> checkpoints.BeforeRunResult:
    try:
        with ProgressLine("Taking a checkpoint") as progress:
            return _send_request_with_retry(agent, progress)
    except ClideError as error:
        raise build_error(
            error.code,
            f"{agent} was not started, as no checkpoint could be taken. {escape_text(str(error))}"
            f" To go without one, run `CLIDE_CHECKPOINTS=0 {agent}` in the box.",
        ) from None


def _send_request_with_retry(agent: str, progress: ProgressCallback) -> checkpoints.BeforeRunResult:
    deadline, request = time.monotonic() + _CONNECT_TIMEOUT_SECONDS, checkpoints.BEFORE_RUN(agent)
    while True:
        try:
            return checkpoints.send_request(
                paths.BEFORE_RUN_SOCKET, request, _READ_TIMEOUT_SECONDS, progress
            )
        except NoResponseError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.05)


def _print_warning(cause: str) -> None:
    print(f"clide: {cause}, so this run cannot be undone.", file=sys.stderr)
