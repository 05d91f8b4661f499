"""Takes checkpoints when they are due, and runs each request on a single worker thread."""

import logging
import re
import socket
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import NoReturn

from clide.ipc import checkpoints, health, server
from clide.ipc.checkpoint_options import CheckpointOptions
from clide.ipc.protocol import Handler, Method, Params, ProgressCallback, Result
from clide.ipc.sidecar_config import SidecarConfig
from clide.runtime import paths
from clide.sidecar.checkpoints import operations
from clide.sidecar.checkpoints.catalog import Reason
from clide.sidecar.checkpoints.integrity import RereadLimit
from clide.sidecar.checkpoints.manager import CheckpointManager
from clide.sidecar.checkpoints.store import DamagedDataError
from clide.util.errors import ClideError, ServiceUnavailableError

_TICK_SECONDS = 0.25
_CHECK_INTERVAL_SECONDS = 15
# In the background, every file of the store is read once a day.
_BACKGROUND_REREAD = RereadLimit(max_bytes=32 << 20, min_age_seconds=24 * 3600)
# Caddy starts only if the box is healthy, so damage from before a start is reported this late.
_HEALTH_GRACE_SECONDS = 120
_AGENT_NAME = re.compile("[a-z][a-z0-9-]{0,19}")

log = logging.getLogger(__name__)


def run_service(
    workspace: Path, store_directory: Path, listeners: Mapping[Path, socket.socket]
) -> NoReturn:
    service = CheckpointService(
        workspace,
        store_directory,
        paths.SIDECAR_VOLUME,
        SidecarConfig.read_current,
        listeners[paths.PAUSE_SOCKET],
    )
    agent_handlers = [server.bind_handler(checkpoints.BEFORE_RUN, service.take_before_run)]
    checkpoints.start_server(listeners[paths.BEFORE_RUN_SOCKET], agent_handlers)
    operator_handlers = service.build_operator_handlers()
    checkpoints.start_server(listeners[paths.CHECKPOINTS_SOCKET], operator_handlers)
    while True:
        service.run_due_jobs()
        time.sleep(_TICK_SECONDS)


class CheckpointService:
    def __init__(
        self,
        workspace: Path,
        store_directory: Path,
        shared_directory: Path,
        read_config: Callable[[], SidecarConfig],
        pause_listener: socket.socket | None = None,
    ) -> None:
        self._open_manager = partial(
            CheckpointManager,
            workspace,
            store_directory,
            shared_directory,
            self._set_progress,
            read_config,
            pause_listener,
        )
        self._workspace, self._read_config = workspace, read_config
        self._last_config: SidecarConfig | None = None
        self._next_checkpoint_time = 0.0
        self._next_check_time = time.monotonic() + _CHECK_INTERVAL_SECONDS
        self._damage_message: str | None = None
        self._health_grace_end_time = 0.0
        self._worker = ThreadPoolExecutor(1)
        # Admits the agent's requests one by one, so the operator's waits behind at most one.
        self._agent_queue = ThreadPoolExecutor(1)
        self._progress = checkpoints.Progress(stage="waiting", done=0, total=0)
        self._overview_cache = operations.OverviewCache()

    def build_operator_handlers(self) -> list[Handler]:
        return [
            health.build_handler(self._get_health_problem),
            self._bind_to_worker(checkpoints.LIST, operations.list_checkpoints),
            self._bind_to_worker(checkpoints.LIST_SKIPPED, operations.list_skipped_paths),
            self._bind_to_worker(checkpoints.TAKE, operations.take_checkpoint),
            self._bind_to_worker(checkpoints.DROP, operations.drop_checkpoints),
            self._bind_to_worker(checkpoints.DIFF, operations.diff_workspace),
            self._bind_to_worker(checkpoints.GET_OVERVIEW, self._overview_cache.get_overview),
            self._bind_to_worker(checkpoints.PREVIEW_UNDO, operations.preview_undo),
            self._bind_to_worker(checkpoints.UNDO, operations.undo_changes),
            self._bind_to_worker(checkpoints.ACKNOWLEDGE, operations.acknowledge_warnings),
            self._bind_to_worker(checkpoints.VERIFY, operations.verify_store),
        ]

    def take_before_run(
        self, params: checkpoints.BeforeRunParams, on_progress: ProgressCallback
    ) -> checkpoints.BeforeRunResult:
        """`params.agent` is untrusted. Only a short name is kept, as the label of the run."""
        agent = params.agent if _AGENT_NAME.fullmatch(params.agent or "") else None

        def take_checkpoint() -> checkpoints.BeforeRunResult:
            manager = self._get_current_manager()
            if not manager.options.enabled:
                return {"id": None, "crowded_out": 0}
            checkpoint = manager.take_checkpoint("run", agent)
            return {"id": checkpoint.id, "crowded_out": checkpoint.over_capacity_count}

        future = self._agent_queue.submit(lambda: self._worker.submit(take_checkpoint).result())
        return self._wait_for_result(future, on_progress)

    def run_due_jobs(self) -> None:
        config = self._read_config()
        if config != self._last_config or time.monotonic() >= self._next_checkpoint_time:
            self._last_config = config
            self._worker.submit(self._take_periodic_checkpoint).result()
        if time.monotonic() >= self._next_check_time:
            self._worker.submit(self._check_store).result()
            self._next_check_time = time.monotonic() + _CHECK_INTERVAL_SECONDS

    @cached_property
    def _manager(self) -> CheckpointManager:
        try:
            return self._open_manager()
        except DamagedDataError as error:
            if not self._damage_message:
                self._health_grace_end_time = time.monotonic() + _HEALTH_GRACE_SECONDS
            self._damage_message = str(error)
            raise

    def _get_current_manager(self) -> CheckpointManager:
        """Apply changed settings, and take the checkpoint of a new start of the box first."""
        manager, config = self._manager, self._read_config()
        if manager.options != (options := CheckpointOptions.from_settings(config.settings)):
            manager.options, manager.checkpoint_generation = options, -1
        if manager.options.enabled and manager.store.catalog.box_start_time != config.box_started:
            if not config.matches_workspace(self._workspace):
                raise ServiceUnavailableError(
                    "The project directory was replaced. Try again in a few seconds."
                )
            manager.store.catalog.box_start_time = config.box_started
            self._next_checkpoint_time = time.monotonic() + manager.options.interval
            self._health_grace_end_time = time.monotonic() + _HEALTH_GRACE_SECONDS
            _take_checkpoint_or_log(manager, "start")
            if not manager.store.catalog.has_unreviewed_damage:
                self._health_grace_end_time = 0
        return manager

    def _get_health_problem(self) -> str | None:
        """Report damage, but not a full store. This does not wait for the worker."""
        if time.monotonic() < self._health_grace_end_time:
            return None
        manager: CheckpointManager | None = vars(self).get("_manager")
        return manager.store.catalog.describe_damage() if manager else self._damage_message

    def _check_store(self) -> None:
        # A failure is reported by the next checkpoint, which repeats the check.
        with suppress(ClideError, OSError):
            manager = self._get_current_manager()
            if manager.options.enabled and manager.check_store(_BACKGROUND_REREAD):
                manager.take_checkpoint("periodic")

    def _take_periodic_checkpoint(self) -> None:
        interval = CheckpointOptions.from_settings(self._read_config().settings).interval
        self._next_checkpoint_time = min(
            self._next_checkpoint_time or float("inf"), time.monotonic() + interval
        )
        with suppress(ClideError):
            manager = self._get_current_manager()
            is_due = manager.options.enabled and time.monotonic() >= self._next_checkpoint_time
            if is_due and manager.activity.get_generation() != manager.checkpoint_generation:
                _take_checkpoint_or_log(manager, "periodic")
        if time.monotonic() >= self._next_checkpoint_time:
            self._next_checkpoint_time = time.monotonic() + interval

    def _bind_to_worker(
        self,
        method: Method[..., Params, Result],
        operation: Callable[[CheckpointManager, Params], Result],
    ) -> Handler:
        def handle_request(params: Params, on_progress: ProgressCallback) -> Result:
            future = self._worker.submit(lambda: operation(self._get_current_manager(), params))
            return self._wait_for_result(future, on_progress)

        return server.bind_handler(method, handle_request)

    def _wait_for_result(self, future: Future[Result], on_progress: ProgressCallback) -> Result:
        while not wait([future], _TICK_SECONDS).done:
            on_progress(self._progress)
        return future.result()

    def _set_progress(self, stage: str, done: int, total: int) -> None:
        self._progress = {"stage": stage, "done": done, "total": total}


def _take_checkpoint_or_log(manager: CheckpointManager, reason: Reason) -> None:
    try:
        manager.take_checkpoint(reason)
    except ClideError as error:
        log.error("No checkpoint was taken. %s", error)
