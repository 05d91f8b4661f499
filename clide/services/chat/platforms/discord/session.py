"""One Discord gateway session: a single login, then only resumes.

discord.py's own loop would log in again and resume without delay, bypassing the login rate limit.
"""

import asyncio
import time
from contextlib import suppress
from typing import Any, NoReturn

import aiohttp
import discord
from discord.gateway import DiscordWebSocket, ReconnectWebSocket

from clide.services.chat.platform import PlatformError
from clide.services.chat.platforms.discord.errors import UNREACHABLE_MESSAGE

# Discord acknowledges a heartbeat about every 41 seconds.
HEARTBEAT_TIMEOUT_SECONDS = 55.0
# Discord replays the events that a session missed, so a short outage loses no message.
RESUME_DELAYS_SECONDS: tuple[float, ...] = (0, 1, 2, 4, 8, 8, 8, 8, 8, 8)
_STABLE_CONNECTION_SECONDS = 30
HANDSHAKE_TIMEOUT_SECONDS = 30.0


class GatewaySession:
    def __init__(self, client: discord.Client) -> None:
        self._client = client
        self._socket: DiscordWebSocket | None = None
        self._is_connected, self._last_event_time = False, 0.0

    def get_connection_error(self) -> str | None:
        if not self._is_connected:
            return UNREACHABLE_MESSAGE if self._socket else "It is connecting."
        has_timed_out = time.monotonic() - self._last_event_time > HEARTBEAT_TIMEOUT_SECONDS
        return (
            "Discord has stopped responding. Check the host's network." if has_timed_out else None
        )

    async def run_session(self) -> NoReturn:
        delays, resume_options = iter(RESUME_DELAYS_SECONDS), dict[str, Any]()
        while True:
            start_time = time.monotonic()
            with suppress(ReconnectWebSocket, aiohttp.ClientError, OSError):
                await self._receive_events(resume_options)
            if (socket := self._socket) is None:
                raise PlatformError(UNREACHABLE_MESSAGE)
            if socket.session_id is None:
                raise PlatformError("Discord ended the session. The bot will log in again.")
            if self._last_event_time - start_time > _STABLE_CONNECTION_SECONDS:
                delays = iter(RESUME_DELAYS_SECONDS)
            if (delay := next(delays, None)) is None:
                raise PlatformError(UNREACHABLE_MESSAGE)
            await asyncio.sleep(delay)
            resume_options = {"resume": True, "gateway": socket.gateway}
            resume_options |= {"session": socket.session_id, "sequence": socket.sequence}

    async def _receive_events(self, resume_options: dict[str, Any]) -> NoReturn:
        async with asyncio.timeout(HANDSHAKE_TIMEOUT_SECONDS):
            # Without `initial`, discord.py waits five seconds before a login.
            socket = await DiscordWebSocket.from_client(
                self._client, initial=True, **resume_options
            )
        self._socket = self._client.ws = socket
        ready_event = socket.wait_for("RESUMED" if resume_options else "READY", lambda _: True)
        try:
            async with asyncio.timeout(HANDSHAKE_TIMEOUT_SECONDS):
                while not ready_event.done():
                    await socket.poll_event()
            while True:
                self._is_connected, self._last_event_time = True, time.monotonic()
                await socket.poll_event()
        finally:
            self._is_connected = False
            # Closing also stops the heartbeat thread. A dead peer would never respond.
            with suppress(TimeoutError):
                async with asyncio.timeout(1):
                    await socket.close()
