"""Background tasks, per-key locks, and the error messages of failed tasks."""

import asyncio
import logging
from collections.abc import Coroutine
from typing import Any
from weakref import WeakValueDictionary

from clide.services.chat.platform import PlatformError
from clide.util.errors import ClideError

log = logging.getLogger(__name__)


class BackgroundTasks:
    def __init__(self) -> None:
        self.tasks: set[asyncio.Task[Any]] = set()

    def start_task(self, coroutine: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        task = asyncio.create_task(coroutine)
        self.tasks.add(task)
        task.add_done_callback(self._on_task_done)
        return task

    async def cancel_tasks(self) -> None:
        """Cancel every task, including any that a task starts while it is being cancelled."""
        while self.tasks:
            for task in self.tasks:
                task.cancel()
            await asyncio.wait(self.tasks)

    def _on_task_done(self, task: asyncio.Task[Any]) -> None:
        self.tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            log.error("%s", describe_error(error))


class KeyedLock:
    """A FIFO lock for each key, retained only while it is held or awaited."""

    def __init__(self) -> None:
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    def __getitem__(self, key: str) -> asyncio.Lock:
        return self._locks.setdefault(key, asyncio.Lock())


def get_loop_time() -> float:
    return asyncio.get_running_loop().time()


def describe_error(error: BaseException) -> str:
    """Return a message for the user.

    A library's message may contain the token, so it goes only to the log, which redacts tokens.
    """
    if isinstance(error, ClideError | PlatformError):
        return str(error)
    log.error("Unexpected error in the bridge", exc_info=error)
    return "The bridge failed. Run `clide logs` for details."
