"""Accepts tasks, runs them as turns, and serves their results."""

import asyncio
import logging
import os
import time
from collections.abc import Callable, Coroutine, Sequence
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from clide.ipc.task_schemas import NewTask, Task, TaskPost
from clide.lib.chat.config import ChatConfig
from clide.services.chat.inbox.store import Inbox, InboxFullError, append_attachment_paths
from clide.services.chat.tasks.store import TaskStore
from clide.services.chat.tasks.tracker import TaskTracker
from clide.services.chat.turns.events import Turn, TurnExecutor, TurnResult
from clide.util.errors import (
    ClideError,
    ConflictError,
    InvalidInputError,
    LimitExceededError,
    NotFoundError,
    StorageFullError,
    quote_text,
)

MAX_UNFINISHED_COUNT = 50
STOP_TIMEOUT_SECONDS = 30
_CLEANUP_INTERVAL_SECONDS = 60 * 60
_INTERRUPTED_MESSAGE = (
    "The box or its chat service restarted before this task ended."
    " See what it changed with `clide diff`, and send it again."
)

log = logging.getLogger(__name__)

Files = Sequence[tuple[str, bytes]]


class TaskManager:
    def __init__(
        self,
        config: Callable[[], ChatConfig],
        executor: TurnExecutor,
        inbox: Inbox,
        task_store: TaskStore,
    ) -> None:
        self._config = config
        self._executor = executor
        self._inbox = inbox
        self._task_store = task_store
        self._trackers: dict[str, TaskTracker] = {}
        self._background_tasks: set[asyncio.Task[None]] = set()
        # Prevents the cleanup from deleting a partially stored task as abandoned.
        self._storage_lock = asyncio.Lock()

    async def submit_task(self, user: str, new_task: NewTask, files: Files) -> Task:
        config = self._config()
        agent = config.agent if new_task.agent is None else new_task.agent
        mode = config.task_mode if new_task.mode is None else new_task.mode
        if mode not in config.task_modes:
            choices = ", ".join(config.task_modes)
            raise InvalidInputError(
                f"CLIDE_CHAT_MODES has no {quote_text(mode)}. Choose from {choices}."
            )
        working_directory = await self._executor.validate_options(agent, mode, new_task.path)
        task = Task(
            os.urandom(16).hex(), "queued", user, agent, mode, working_directory, time.time()
        )
        async with self._storage_lock:
            if len(self._trackers) >= MAX_UNFINISHED_COUNT:
                error_message = (
                    f"{MAX_UNFINISHED_COUNT} tasks are unfinished. Send it again when one has"
                    " ended."
                )
                raise LimitExceededError(error_message)
            paths = await asyncio.to_thread(self._store_task, task, files, set(self._trackers))
            tracker = self._trackers[task.id] = TaskTracker(task, self._task_store, self._config)
        prompt = append_attachment_paths(new_task.prompt, paths)
        self._start_background_task(
            self._run_task(
                Turn(_get_conversation_id(task.id), user, agent, mode, working_directory, prompt),
                tracker,
            )
        )
        return task

    async def get_task(self, task_id: str, wait: float | None = 0) -> Task:
        if tracker := self._trackers.get(task_id):
            with suppress(TimeoutError):
                async with asyncio.timeout(wait):
                    await tracker.finished.wait()
            return tracker.task
        task = await asyncio.to_thread(
            self._task_store.load_task, task_id, self._config().keep_seconds
        )
        if task.state in ("queued", "running"):
            task.state, task.problem = "interrupted", _INTERRUPTED_MESSAGE
        return task

    async def stop_task(self, task_id: str) -> Task:
        if tracker := self._trackers.get(task_id):
            with suppress(TimeoutError):
                async with asyncio.timeout(STOP_TIMEOUT_SECONDS):
                    # Polls, since the turn may not be in the queue yet.
                    while not (  # noqa: ASYNC110
                        tracker.finished.is_set()
                        or self._executor.stop_conversation(_get_conversation_id(task_id))
                    ):
                        await asyncio.sleep(0.05)
                    await tracker.finished.wait()
        return await self.get_task(task_id)

    async def delete_task(self, task_id: str) -> None:
        if (await self.get_task(task_id)).state in ("queued", "running"):
            raise ConflictError("The task has not ended. Stop it first.")
        if tracker := self._trackers.pop(task_id, None):
            tracker.is_deleted = True
            await tracker.finished.wait()
        await asyncio.to_thread(self._remove_task, task_id)

    async def open_posted_file(self, task_id: str, file_number: str) -> tuple[TaskPost, BinaryIO]:
        for post in (await self.get_task(task_id)).posts:
            if post.file is not None and str(post.file) == file_number:
                return post, await asyncio.to_thread(self._task_store.open_file, task_id, post.file)
        raise NotFoundError(f"The task has no file {quote_text(file_number)}. See its posts.")

    def schedule_cleanup(self, delay_seconds: float) -> None:
        """Uses a timer, since an asyncio task would prevent the idle exit."""

        def start_cleanup() -> None:
            self._start_background_task(self.delete_expired_tasks())
            self.schedule_cleanup(_CLEANUP_INTERVAL_SECONDS)

        asyncio.get_running_loop().call_later(delay_seconds, start_cleanup)

    async def delete_expired_tasks(self) -> None:
        retention_seconds = self._config().keep_seconds
        async with self._storage_lock:
            unfinished_ids = set(self._trackers)
            expired_ids = await asyncio.to_thread(
                self._task_store.list_expired_ids, retention_seconds
            )
        for task_id in set(expired_ids) - unfinished_ids:
            await asyncio.to_thread(self._remove_task, task_id)
        ages = [time.time() - tracker.task.time + 1 for tracker in self._trackers.values()]
        await asyncio.to_thread(self._inbox.delete_expired_files, max([retention_seconds, *ages]))

    def _start_background_task(self, coroutine: Coroutine[None, None, None]) -> None:
        background_task = asyncio.create_task(coroutine)
        self._background_tasks.add(background_task)
        background_task.add_done_callback(self._background_tasks.discard)

    async def _run_task(self, turn: Turn, tracker: TaskTracker) -> None:
        try:
            result = await self._executor.run_turn(turn, tracker)
        except ClideError as error:
            result = TurnResult("failed", error_message=str(error))
        except Exception:
            log.exception("A task failed.")
            result = TurnResult("failed", error_message="clide failed to run it. See `clide logs`.")
        await tracker.finish_task(result)
        self._trackers.pop(tracker.task.id, None)

    def _store_task(self, task: Task, files: Files, unfinished_ids: set[str]) -> list[Path]:
        try:
            paths = self._store_files(task.id, files, unfinished_ids)
            self._task_store.create_task(task)
        except OSError as error:
            self._remove_task(task.id)
            error_message = (
                f"The task was not stored ({error.strerror}). Free some space for Docker."
            )
            raise StorageFullError(error_message) from None
        return paths

    def _store_files(self, task_id: str, files: Files, unfinished_ids: set[str]) -> list[Path]:
        try:
            return self._inbox.store_files(_get_conversation_id(task_id), files)
        except InboxFullError:
            # A task has only one turn, so a finished task's attachments are never read again.
            for finished_id in set(self._task_store.list_ids()) - unfinished_ids:
                self._inbox.delete_files(_get_conversation_id(finished_id))
            return self._inbox.store_files(_get_conversation_id(task_id), files)

    def _remove_task(self, task_id: str) -> None:
        self._inbox.delete_files(_get_conversation_id(task_id))
        self._task_store.delete_task(task_id)


def _get_conversation_id(task_id: str) -> str:
    return f"task:{task_id}"
