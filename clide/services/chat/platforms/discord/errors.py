"""Translates discord.py's exceptions to a one-line `PlatformError` that names the fix."""

import asyncio
from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager

import aiohttp
import discord

from clide.services.chat.platform import LoginRejectedError, PlatformError
from clide.services.chat.platforms.discord.permissions import POST_PERMISSION_NAMES

UNREACHABLE_MESSAGE = "Discord cannot be reached. Check the host's network."
_INVALID_TOKEN_MESSAGE = (
    "Discord rejects DISCORD_BOT_TOKEN. Reset it under Bot in the Developer Portal, and copy it."
)
_MISSING_INTENT_MESSAGE = (
    "The bot may not read messages. Turn on Message Content Intent under Bot in the Developer"
    " Portal, and restart the box."
)
_CALL_TIMEOUT_SECONDS = 120
_AUTHENTICATION_FAILED, _DISALLOWED_INTENT = 4004, 4014


@asynccontextmanager
async def translate_errors(
    permissions: str = POST_PERMISSION_NAMES, timeout_seconds: float | None = _CALL_TIMEOUT_SECONDS
) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(timeout_seconds):
            yield
    except discord.LoginFailure:
        raise LoginRejectedError(_INVALID_TOKEN_MESSAGE) from None
    except discord.ConnectionClosed as error:
        if error_message := {
            _AUTHENTICATION_FAILED: _INVALID_TOKEN_MESSAGE,
            _DISALLOWED_INTENT: _MISSING_INTENT_MESSAGE,
        }.get(error.code):
            raise LoginRejectedError(error_message) from None
        raise PlatformError(f"Discord closed the connection with code {error.code}.") from None
    except discord.Forbidden:
        raise PlatformError(f"The bot lacks a permission here. Give it {permissions}.") from None
    except discord.RateLimited as error:
        retry_hint = f"Try again in {error.retry_after:.0f} seconds."
        raise PlatformError(f"Discord rate-limited the bot. {retry_hint}") from None
    except (discord.DiscordServerError, aiohttp.ClientError, OSError):
        raise PlatformError(UNREACHABLE_MESSAGE) from None
    except discord.HTTPException as error:
        if error.status == 429:
            raise PlatformError("Discord rate-limited the bot. Try again later.") from None
        if error.status == 401 and not error.code:
            raise LoginRejectedError(_INVALID_TOKEN_MESSAGE) from None
        raise PlatformError(
            f"Discord rejected the request: {' '.join(error.text.split())[:200]}."
        ) from None


async def catch_error_codes(call: Awaitable[object], *codes: int) -> int | None:
    try:
        await call
    except discord.HTTPException as error:
        if error.code not in codes:
            raise
        return error.code
    return None
