"""Maintains a connection to each platform that has a token, and reports connection failures."""

import asyncio
import hashlib
import json
import logging
import socket
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import AbstractAsyncContextManager, aclosing, suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from clide.catalog.chat_platforms import PLATFORMS
from clide.runtime import ports
from clide.services.chat.platform import EventHandler, LoginRejectedError, Platform, PlatformError
from clide.util.atomic_files import write_durably
from clide.util.errors import escape_text

LOGIN_BURST_COUNT = 20
LOGIN_INTERVAL_SECONDS = 100
_LOGIN_STATE_VERSION = 1

# Startup of the box waits for a healthy status.
CONNECT_GRACE_SECONDS = 20
# Platforms periodically request a reconnection.
RECONNECT_GRACE_SECONDS = 5
_MAX_RETRY_DELAY_SECONDS = 60
_REJECTED_LOGIN_DELAY_SECONDS = 15 * 60

Tokens = Mapping[str, str]
BridgeFactory = Callable[[Platform], AbstractAsyncContextManager[EventHandler]]
AdapterFactory = Callable[[str, Tokens], Platform]

log = logging.getLogger(__name__)


class GatewayEventLoop(asyncio.SelectorEventLoop):
    """Resolves every host name to the gateway port, which routes by TLS server name.

    The chat service has no DNS and no other egress. Every platform library uses aiohttp, which
    resolves names through its event loop.
    """

    async def getaddrinfo(self, *_: Any, **__: Any) -> list[Any]:
        address = ("127.0.0.1", ports.CHAT_GATEWAY_PORT)
        return [(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP, "", address)]


class LoginRateLimiter:
    """Limits the login rate across restarts. Discord resets a token after 1,000 in a day."""

    def __init__(self, state_path: Path, clock: Callable[[], float] = time.time) -> None:
        self._state_path, self._clock, self._lock = state_path, clock, threading.Lock()
        # For each set of credentials, the time at which its token bucket is full again.
        self._refill_times: dict[str, float] = {}
        with suppress(OSError, ValueError):
            match json.loads(state_path.read_bytes()):
                case {"version": 1, "paid_off": dict(state)}:
                    self._refill_times = state

    def reserve_login(self, platform: str, tokens: Mapping[str, str]) -> float:
        """Record one login and return the delay before it, in seconds. Blocks on disk I/O."""
        with self._lock:
            return self._record_login(platform, tokens)

    def _record_login(self, platform: str, tokens: Mapping[str, str]) -> float:
        now = self._clock()
        key = hashlib.sha256(json.dumps([platform, tokens]).encode()).hexdigest()[:16]
        # The cap discards delays that a restart interrupted, and tolerates a clock set back.
        backlog_seconds = min(
            max(0, self._refill_times.get(key, 0) - now),
            (LOGIN_BURST_COUNT + 1) * LOGIN_INTERVAL_SECONDS,
        )
        self._refill_times = {
            other_key: refill_time
            for other_key, refill_time in self._refill_times.items()
            if refill_time > now
        }
        self._refill_times[key] = now + backlog_seconds + LOGIN_INTERVAL_SECONDS
        with suppress(OSError):
            state = json.dumps({"version": _LOGIN_STATE_VERSION, "paid_off": self._refill_times})
            write_durably(self._state_path, state.encode())
        return max(0, backlog_seconds - LOGIN_BURST_COUNT * LOGIN_INTERVAL_SECONDS)


def _load_adapter(name: str, tokens: Tokens) -> Platform:
    module = import_module(f"clide.services.chat.platforms.{name}")
    platform: Platform = module.create_adapter(tokens)
    return platform


class ConnectionManager:
    def __init__(
        self,
        open_bridge: BridgeFactory,
        login_limiter: LoginRateLimiter,
        create_adapter: AdapterFactory = _load_adapter,
    ) -> None:
        self._open_bridge = open_bridge
        self._login_limiter = login_limiter
        self._create_adapter = create_adapter
        self._connections: dict[str, _Connection] = {}

    def apply_tokens(self, tokens_by_platform: Mapping[str, Tokens]) -> None:
        for name, connection in list(self._connections.items()):
            if tokens_by_platform.get(name) != connection.tokens:
                self._connections.pop(name).task.cancel()
        for name in tokens_by_platform.keys() - self._connections.keys():
            self._connections[name] = _Connection(
                name,
                tokens_by_platform[name],
                self._open_bridge,
                self._login_limiter,
                self._create_adapter,
            )

    def get_connection_error(self) -> str | None:
        errors = (connection.get_connection_error() for connection in self._connections.values())
        return " ".join(filter(None, errors)) or None

    async def close(self) -> None:
        tasks = [connection.task for connection in self._connections.values()]
        self.apply_tokens({})
        await asyncio.gather(*tasks, return_exceptions=True)


class _Connection:
    def __init__(
        self,
        name: str,
        tokens: Tokens,
        open_bridge: BridgeFactory,
        login_limiter: LoginRateLimiter,
        create_adapter: AdapterFactory,
    ) -> None:
        self.tokens, self._name, self._title = tokens, name, PLATFORMS[name].title
        self._platform: Platform | None = None
        self._last_failure: str | None = None
        self._deadline: float | None = time.monotonic() + CONNECT_GRACE_SECONDS
        self.task = asyncio.create_task(
            self._maintain_connection(open_bridge, login_limiter, create_adapter)
        )

    def get_connection_error(self) -> str | None:
        error_message = (
            self._platform.get_connection_error() if self._platform else "It is starting."
        )
        if error_message is None:
            self._deadline = self._last_failure = None
            return None
        self._deadline = self._deadline or time.monotonic() + RECONNECT_GRACE_SECONDS
        if time.monotonic() < self._deadline:
            return None
        return escape_text(f"{self._title} is not connected. {self._last_failure or error_message}")

    async def _maintain_connection(
        self,
        open_bridge: BridgeFactory,
        login_limiter: LoginRateLimiter,
        create_adapter: AdapterFactory,
    ) -> None:
        try:
            # One library takes seconds to import, and health probes must not block.
            platform = await asyncio.to_thread(create_adapter, self._name, self.tokens)
            async with aclosing(platform), open_bridge(platform) as on_event:
                self._platform, delay = platform, 1
                while True:
                    login_delay = await asyncio.to_thread(
                        login_limiter.reserve_login, self._name, self.tokens
                    )
                    await asyncio.sleep(login_delay)
                    start_time = time.monotonic()
                    is_login_rejected = isinstance(
                        await self._run_adapter(platform, on_event), LoginRejectedError
                    )
                    delay = 1 if time.monotonic() - start_time > _MAX_RETRY_DELAY_SECONDS else delay
                    await asyncio.sleep(
                        _REJECTED_LOGIN_DELAY_SECONDS if is_login_rejected else delay
                    )
                    delay = min(2 * delay, _MAX_RETRY_DELAY_SECONDS)
        except Exception as error:
            self._platform = None
            self._record_failure(error)

    async def _run_adapter(self, platform: Platform, on_event: EventHandler) -> Exception:
        try:
            await platform.run(on_event)
        except Exception as error:
            self._record_failure(error)
            return error

    def _record_failure(self, error: Exception) -> None:
        is_expected = isinstance(error, PlatformError)
        # A library's exception message may contain the token.
        failure = str(error) if is_expected else f"{type(error).__name__}; see the box's log."
        if failure != self._last_failure:
            log.error("%s: %s", self._title, failure, exc_info=None if is_expected else error)
        self._last_failure = failure
