"""Backs off after a failed proxy login, since a few in a row would lock the user's account."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress

from firewall.tunnel.protocol import LoginError, ProxyError

_BACKOFF_SECONDS = (30, 5 * 60, 60 * 60)
# A 407 arrives sooner than this, and a slow host must not block the others.
_LOCK_TIMEOUT_SECONDS = 5
_MAX_TARGET_COUNT = 4096


class LoginBackoff:
    """Tracks each target: a proxy may need no login for one host, and deny another with a 407."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock, self._lock = clock, asyncio.Lock()
        self._connected_targets: set[str] = set()
        self._failure_count, self._retry_at, self._failed_target, self._cause = 0, 0.0, "", ""

    @asynccontextmanager
    async def attempt_login(self, target: str) -> AsyncIterator[None]:
        async with AsyncExitStack() as lock_stack:
            if not self._connected_targets or (
                self._failure_count and target not in self._connected_targets
            ):
                with suppress(TimeoutError):
                    async with asyncio.timeout(_LOCK_TIMEOUT_SECONDS):
                        await lock_stack.enter_async_context(self._lock)
                if self._connected_targets and (
                    target in self._connected_targets or not self._failure_count
                ):
                    await lock_stack.aclose()
            if target not in self._connected_targets and self._clock() < self._retry_at:
                raise ProxyError(f"{self._cause}; the login is paused, to avoid an account lockout")
            try:
                yield
            except LoginError as error:
                self._record_failure(target, str(error))
                raise
            if target == self._failed_target:
                self._failure_count, self._retry_at = 0, 0.0
            if len(self._connected_targets) < _MAX_TARGET_COUNT:
                self._connected_targets.add(target)

    def _record_failure(self, target: str, cause: str) -> None:
        if target in self._connected_targets:  # It worked before, so the password has changed.
            self._connected_targets.clear()
        if self._clock() >= self._retry_at:  # Concurrent failures count as one.
            self._retry_at = (
                self._clock()
                + _BACKOFF_SECONDS[min(self._failure_count, len(_BACKOFF_SECONDS) - 1)]
            )
            self._failure_count += 1
        self._failed_target, self._cause = target, cause
