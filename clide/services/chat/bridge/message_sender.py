"""Sends messages within the platform's rate and size limits, and retries during an outage."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from functools import partial
from itertools import islice
from typing import TypeVar

from clide.services.chat.bridge import markdown
from clide.services.chat.bridge.concurrency import KeyedLock, get_loop_time
from clide.services.chat.bridge.markdown import split_markdown
from clide.services.chat.platform import Button, Platform, PlatformError
from clide.util import sizes
from clide.util.errors import TooLargeError

Result = TypeVar("Result")

MAX_MESSAGE_COUNT = 3
# Only attempts while the platform is connected count, not those during an outage.
DEFAULT_MAX_ATTEMPTS = 12
INITIAL_RETRY_DELAY_SECONDS = 1.0
_MAX_RETRY_DELAY_SECONDS = 30
_MAX_OUTAGE_SECONDS = 24 * 60 * 60


class MessageSender:
    def __init__(self, platform: Platform) -> None:
        self.platform, self._channel_locks = platform, KeyedLock()

    @asynccontextmanager
    async def acquire_slot(self, channel_id: str) -> AsyncIterator[None]:
        """Reserve the channel for one call.

        The delay follows it, so a first message never waits.
        """
        lock = self._channel_locks[channel_id]
        await lock.acquire()
        try:
            yield
        finally:
            asyncio.get_running_loop().call_later(self.platform.post_interval_seconds, lock.release)

    async def call_with_retries(
        self,
        channel_id: str,
        call: Callable[[], Awaitable[Result]],
        max_attempts: int = DEFAULT_MAX_ATTEMPTS,
    ) -> Result:
        delay, deadline = INITIAL_RETRY_DELAY_SECONDS, get_loop_time() + _MAX_OUTAGE_SECONDS
        while True:
            try:
                async with self.acquire_slot(channel_id):
                    return await call()
            except PlatformError:
                max_attempts -= self.platform.get_connection_error() is None
                if not max_attempts or get_loop_time() > deadline:
                    raise
            await asyncio.sleep(delay)
            delay = min(2 * delay, _MAX_RETRY_DELAY_SECONDS)

    def apply_command_prefix(self, channel_id: str, text: str) -> str:
        return markdown.apply_command_prefix(text, self.platform.get_command_prefix(channel_id))

    def split_text(self, text: str) -> list[str]:
        """Return at most `MAX_MESSAGE_COUNT + 1` chunks. The extra one means `text` is too long."""
        return list(
            islice(split_markdown(text, self.platform.max_text_length), MAX_MESSAGE_COUNT + 1)
        )

    async def send_text(
        self, channel_id: str, text: str, max_attempts: int = DEFAULT_MAX_ATTEMPTS
    ) -> None:
        chunks = self.split_text(text)
        is_long = len(chunks) > MAX_MESSAGE_COUNT
        for chunk in chunks[:1] if is_long else chunks:
            await self.send_message(channel_id, chunk, max_attempts=max_attempts)
        if is_long:
            await self.send_text_file(channel_id, "whole-message.md", text, max_attempts)

    async def send_message(
        self,
        channel_id: str,
        text: str,
        buttons: Sequence[Button] = (),
        max_attempts: int = DEFAULT_MAX_ATTEMPTS,
    ) -> str:
        return await self.call_with_retries(
            channel_id, partial(self.platform.send_message, channel_id, text, buttons), max_attempts
        )

    async def send_file(
        self, channel_id: str, name: str, data: bytes, max_attempts: int = DEFAULT_MAX_ATTEMPTS
    ) -> None:
        if not 0 < len(data) <= self.platform.max_file_bytes:
            raise TooLargeError(
                "This chat accepts files of 1 B to"
                f" {sizes.format_size(self.platform.max_file_bytes)},"
                f" but the file is {sizes.format_size(len(data))}."
            )
        await self.call_with_retries(
            channel_id, partial(self.platform.send_file, channel_id, name, data), max_attempts
        )

    async def send_text_file(
        self, channel_id: str, name: str, text: str, max_attempts: int = DEFAULT_MAX_ATTEMPTS
    ) -> None:
        data = text.encode(errors="replace")
        truncation_notice = b"\n[The rest is too large for this chat.]\n"
        if len(data) > self.platform.max_file_bytes:
            data = data[: self.platform.max_file_bytes - len(truncation_notice)] + truncation_notice
        await self.send_file(channel_id, name, data, max_attempts)
