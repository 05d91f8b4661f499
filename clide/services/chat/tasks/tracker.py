"""Tracks an unfinished task: listens to its turn and updates its stored record."""

import asyncio
import logging
from collections.abc import Callable, Collection
from contextlib import suppress

from clide.ipc.task_schemas import RefusedTool, Task, TaskPost
from clide.lib.chat.attachment_limits import MAX_ATTACHMENT_BYTES
from clide.lib.chat.config import ChatConfig
from clide.services.chat.tasks.store import TaskStore, encode_record
from clide.services.chat.turns.events import (
    Event,
    PermissionRequest,
    PostedFile,
    PostedText,
    Started,
    TurnResult,
)
from clide.util.errors import LimitExceededError, StorageError
from clide.util.file_names import sanitize_file_name
from clide.util.sizes import MIB

_MAX_TOOL_NAME_LENGTH, _MAX_DETAIL_LENGTH = 100, 2000
_EDIT_TOOLS = {"Edit", "MultiEdit", "NotebookEdit", "Write", "ExitPlanMode"}

MAX_POST_COUNT = MAX_DENIAL_COUNT = 100
SAVE_RETRY_SECONDS = 5.0

log = logging.getLogger(__name__)


class TaskTracker:
    def __init__(self, task: Task, task_store: TaskStore, config: Callable[[], ChatConfig]) -> None:
        self.task, self._task_store, self._config = task, task_store, config
        self.finished = asyncio.Event()
        self.is_deleted = False
        self._write_lock = asyncio.Lock()

    async def on_event(self, event: Event) -> None:
        if isinstance(event, Started):
            self.task.state = "running"
        elif isinstance(event, PostedText | PostedFile):
            async with self._write_lock:
                await self._add_post(event)

    async def request_permission(self, permission: PermissionRequest) -> bool:
        denial = _describe_denial(permission, self.task.mode, self._config().task_modes)
        if denial not in self.task.refused and len(self.task.refused) < MAX_DENIAL_COUNT:
            self.task.refused.append(denial)
        return False

    async def finish_task(self, result: TurnResult) -> None:
        """If the disk is full, retry until the result is saved. It stays in memory until then."""
        task = self.task
        task.state, task.result, task.problem = result.state, result.reply, result.error_message
        task.seconds, task.cost_usd = result.seconds, result.cost_usd
        try:
            await self._save_with_lock()
            return
        except OSError as error:
            log.warning("Cannot store a task's result yet (%s).", error.strerror)
        finally:
            self.finished.set()
        while not self.is_deleted:
            await asyncio.sleep(SAVE_RETRY_SECONDS)
            with suppress(OSError):
                await self._save_with_lock()
                return

    async def _add_post(self, event: PostedText | PostedFile) -> None:
        posts = self.task.posts
        size = len(event.data if isinstance(event, PostedFile) else event.text)
        size += sum(post.size or len(post.text or "") for post in posts)
        if len(posts) >= MAX_POST_COUNT or size > MAX_ATTACHMENT_BYTES:
            raise LimitExceededError(
                f"A task accepts {MAX_POST_COUNT} posts and {MAX_ATTACHMENT_BYTES // MIB} MiB in"
                " total."
                " Leave the rest in the project."
            )
        post_index = len(posts)
        try:
            if isinstance(event, PostedFile):
                await asyncio.to_thread(
                    self._task_store.save_file, self.task.id, post_index, event.data
                )
                name = "".join(sanitize_file_name(event.name))
                posts.append(TaskPost(file=post_index, filename=name, size=len(event.data)))
            else:
                posts.append(TaskPost(text=event.text))
            await self._save_task()
        except OSError as error:
            del posts[post_index:]
            raise StorageError(
                f"The post was not stored ({error.strerror}). Include it in your reply instead."
            ) from None

    async def _save_with_lock(self) -> None:
        async with self._write_lock:
            await self._save_task()

    async def _save_task(self) -> None:
        await asyncio.to_thread(
            self._task_store.save_record, self.task.id, encode_record(self.task)
        )


def _describe_denial(
    permission: PermissionRequest, mode: str, allowed_modes: Collection[str]
) -> RefusedTool:
    """Nobody can answer a task's permission request, so name the mode that would allow it."""
    # An edit that prompts under acceptEdits is outside the project, or in a protected file.
    is_edit = permission.tool in _EDIT_TOOLS and mode in ("default", "plan")
    required_mode = "acceptEdits" if is_edit else "bypassPermissions"
    if required_mode == mode:
        advice = "No mode allows it. Do that step in a terminal, or in a chat."
    elif required_mode in allowed_modes:
        advice = f"The mode {required_mode} would allow it."
    else:
        advice = f"The mode {required_mode} would allow it, but CLIDE_CHAT_MODES leaves that out."
    detail = permission.detail[:_MAX_DETAIL_LENGTH] + "…" * (
        len(permission.detail) > _MAX_DETAIL_LENGTH
    )
    return RefusedTool(
        permission.tool[:_MAX_TOOL_NAME_LENGTH],
        detail,
        None if required_mode == mode else required_mode,
        advice,
    )
