"""Enforces a minimum interval between calls that share a platform's rate limit."""

import asyncio
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Hashable
from contextlib import asynccontextmanager


class RateLimiter:
    def __init__(self) -> None:
        self._locks: dict[Hashable, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._last_call_times: dict[Hashable, float] = defaultdict(float)

    @asynccontextmanager
    async def acquire_slot(self, key: Hashable, interval_seconds: float) -> AsyncIterator[None]:
        async with self._locks[key]:
            await asyncio.sleep(self._last_call_times[key] + interval_seconds - time.monotonic())
            try:
                yield
            finally:
                self._last_call_times[key] = time.monotonic()
