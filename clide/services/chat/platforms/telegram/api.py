"""A client for Telegram's Bot API: calls, downloads and polling. Failures raise `PlatformError`."""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import aclosing, contextmanager
from typing import Any, TypeVar

import aiohttp
from aiogram import Bot, exceptions, methods, types
from aiogram.client.session.aiohttp import AiohttpSession
from aiogram.client.telegram import TelegramAPIServer
from aiogram.utils.token import TokenValidationError
from pydantic import ValidationError

from clide.services.chat.platform import LoginRejectedError, PlatformError

_POLL_TIMEOUT_SECONDS = 25

Result = TypeVar("Result")

_MAX_RETRY_AFTER_SECONDS = 60
_MAX_DOWNLOAD_BYTES = 20 << 20
_INVALID_TOKEN_MESSAGE = "Telegram rejects TELEGRAM_BOT_TOKEN. Copy it again from @BotFather."

log = logging.getLogger(__name__)


class _Session(AiohttpSession):
    """aiogram's session would trust only its bundled CAs, and not a corporate CA."""

    client: aiohttp.ClientSession | None = None

    async def create_session(self) -> aiohttp.ClientSession:
        if self.client is None or self.client.closed:
            self.client = aiohttp.ClientSession()
        return self.client

    async def close(self) -> None:
        if self.client:
            await self.client.close()


class BotApi:
    def __init__(self, token: str, server: TelegramAPIServer) -> None:
        try:
            self._bot = Bot(token, _Session(api=server))
        except TokenValidationError:
            raise LoginRejectedError(_INVALID_TOKEN_MESSAGE) from None
        self.bot_id = self._bot.id

    async def close(self) -> None:
        await self._bot.session.close()

    async def call_method(
        self, method: methods.TelegramMethod[Result], timeout_seconds: int = 120
    ) -> Result:
        with _translate_errors():
            for _ in range(2):
                try:
                    return await self._bot(method, timeout_seconds)
                except exceptions.TelegramRetryAfter as error:
                    if error.retry_after > _MAX_RETRY_AFTER_SECONDS:
                        raise
                    await asyncio.sleep(error.retry_after)
            return await self._bot(method, timeout_seconds)

    async def download_file(self, file_id: str, size: int, max_bytes: int) -> bytes:
        if size > _MAX_DOWNLOAD_BYTES:
            raise PlatformError(
                "Telegram does not let a bot download a file over 20 MiB. Send a smaller one."
            )
        path = (await self.call_method(methods.GetFile(file_id=file_id))).file_path or ""
        session, data = self._bot.session, bytearray()
        with _translate_errors():
            url = session.api.file_url(self._bot.token, path)
            async with aclosing(session.stream_content(url, timeout=120)) as chunks:
                async for chunk in chunks:
                    data += chunk
                    if len(data) > max_bytes:
                        raise PlatformError("The file is larger than stated. Send a smaller one.")
        return bytes(data)


@contextmanager
def _translate_errors() -> Iterator[None]:
    """The message of a network error contains the URL, and so the token."""
    try:
        yield
    except (exceptions.TelegramUnauthorizedError, exceptions.TelegramNotFound):
        raise LoginRejectedError(_INVALID_TOKEN_MESSAGE) from None
    except exceptions.TelegramConflictError:
        raise PlatformError(
            "Another program or a webhook receives this bot's messages. Give each box its own bot."
        ) from None
    except (
        exceptions.TelegramNetworkError,
        exceptions.TelegramServerError,
        exceptions.ClientDecodeError,
        aiohttp.ClientError,
        TimeoutError,
    ):
        raise PlatformError("Telegram cannot be reached. Check the host's network.") from None
    except exceptions.TelegramAPIError as error:
        raise PlatformError(
            f"Telegram rejected the request: {error.message.splitlines()[0]}."
        ) from None


class _GetRawUpdates(methods.GetUpdates):
    """Returns raw JSON, since one update that aiogram cannot parse would fail every poll."""

    __returning__ = list[dict[str, Any]]


class UpdatePoller:
    def __init__(self, api: BotApi) -> None:
        self._api, self._offset, self.is_connected = api, 0, False

    async def fetch_updates(self) -> list[types.Update]:
        # The first poll returns immediately, which confirms that no other client uses the bot.
        poll_timeout = _POLL_TIMEOUT_SECONDS if self.is_connected else 0
        update_types = ["message", "callback_query"]
        poll = _GetRawUpdates(
            offset=self._offset, timeout=poll_timeout, allowed_updates=update_types
        )
        raw_updates: list[Any] = await self._api.call_method(
            poll, timeout_seconds=poll_timeout + 10
        )
        self.is_connected = True
        # After a week without updates, the IDs restart, possibly at a lower value.
        self._offset = raw_updates[-1]["update_id"] + 1 if raw_updates else 0
        return [update for raw_update in raw_updates if (update := _parse_update(raw_update))]


def _parse_update(update: dict[str, Any]) -> types.Update | None:
    try:
        return types.Update.model_validate(update)
    except ValidationError:
        log.warning("Telegram: An update of an unknown kind was skipped.")
        return None
