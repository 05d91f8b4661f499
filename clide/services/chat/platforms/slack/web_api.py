"""A client for Slack's Web API and file hosts. Each failure raises a one-line `PlatformError`."""

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any

import aiohttp
from slack_sdk.errors import SlackApiError
from slack_sdk.http_retry.builtin_async_handlers import AsyncRateLimitErrorRetryHandler
from slack_sdk.web.async_client import AsyncWebClient
from slack_sdk.web.async_slack_response import AsyncSlackResponse
from yarl import URL

from clide.services.chat.platform import LoginRejectedError, PlatformError

SCOPES = frozenset(
    {"channels:history", "groups:history", "im:history", "chat:write", "commands"}
    | {"files:read", "files:write", "groups:read", "groups:write"}
)
UNREACHABLE_MESSAGE = "Slack cannot be reached. Check the host's network."
_INVALID_BOT_TOKEN_MESSAGE = (
    "Slack rejects SLACK_BOT_TOKEN. Copy the one that starts xoxb- from OAuth & Permissions."
)
_INVALID_APP_TOKEN_MESSAGE = (
    "Slack rejects SLACK_APP_TOKEN. Under Basic Information, create an app-level token with the"
    " scope connections:write."
)
_TOKEN_ERRORS = frozenset(
    {"invalid_auth", "not_authed", "account_inactive", "not_allowed_token_type"}
    | {"token_revoked", "token_expired"}
)
_INVITE_HINT = "Add the bot to the channel with /invite."
_FIXES_BY_ERROR_CODE = {
    "not_in_channel": _INVITE_HINT,
    "channel_not_found": _INVITE_HINT,
    "is_archived": "Unarchive the channel, or use another.",
    "restricted_action": "Ask an admin to let members make private channels and remove people.",
    "ratelimited": "Try again in a minute.",
}


class MethodRejectedError(PlatformError):
    def __init__(self, method: str, code: str) -> None:
        super().__init__(
            f"Slack rejected {method}: {code}. {_FIXES_BY_ERROR_CODE.get(code, '')}".strip()
        )
        self.code = code


class WebApi:
    def __init__(self, bot_token: str, app_token: str, base_url: str) -> None:
        for token, prefix, error_message in (
            (bot_token, "xoxb-", _INVALID_BOT_TOKEN_MESSAGE),
            (app_token, "xapp-", _INVALID_APP_TOKEN_MESSAGE),
        ):
            if not (token.startswith(prefix) and token.isascii() and token.isprintable()):
                raise LoginRejectedError(error_message)
        # The default handler retries a call whose response was lost, and so may post twice.
        retry_handler = AsyncRateLimitErrorRetryHandler(max_retry_count=2)
        self._client = AsyncWebClient(bot_token, base_url, retry_handlers=[retry_handler])
        self._app_token, self._base_url = app_token, URL(base_url)

    async def authenticate_bot(self) -> AsyncSlackResponse:
        identity = await self.call_method("auth.test")
        headers = {name.lower(): value for name, value in identity.headers.items()}
        # Without the scope for an event type, Slack silently sends no such events.
        if missing := SCOPES - set(headers.get("x-oauth-scopes", "").replace(",", " ").split()):
            raise _create_missing_scope_error(", ".join(sorted(missing)))
        return identity

    async def fetch_socket_url(self) -> str:
        try:
            with _translate_errors("apps.connections.open"):
                response = await self._client.apps_connections_open(app_token=self._app_token)
        except LoginRejectedError:
            raise LoginRejectedError(_INVALID_APP_TOKEN_MESSAGE) from None
        return str(self._validate_slack_url(response["url"]))

    async def call_method(self, method: str, /, **fields: Any) -> AsyncSlackResponse:
        arguments = {name: value for name, value in fields.items() if value is not None}
        with _translate_errors(method):
            # Only some methods accept JSON, and only those have nested arguments.
            if any(isinstance(value, list) for value in arguments.values()):
                return await self._client.api_call(method, json=arguments)
            return await self._client.api_call(method, data=arguments)

    async def download_file(self, url: str, max_bytes: int) -> bytes:
        data, headers = bytearray(), {"Authorization": f"Bearer {self._client.token}"}
        async with self._send_request("GET", url, headers=headers) as response:
            async for chunk in response.content.iter_chunked(1 << 16):
                data += chunk
                if len(data) > max_bytes:
                    raise PlatformError("The file is larger than stated. Send a smaller one.")
        return bytes(data)

    async def post_to_url(self, url: str, **body: Any) -> None:
        """POST to a single-use URL from Slack, which needs no token."""
        async with self._send_request("POST", url, **body):
            pass

    @asynccontextmanager
    async def _send_request(
        self, http_method: str, url: str, **options: Any
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        with _translate_errors(http_method):
            validated_url = self._validate_slack_url(url)
            async with aiohttp.request(
                http_method, validated_url, allow_redirects=False, **options
            ) as response:
                if response.status != 200:
                    raise PlatformError(
                        f"{validated_url.host} returned HTTP {response.status}. Try again."
                    )
                yield response

    def _validate_slack_url(self, address: str) -> URL:
        """The URL of a linked file, such as one on a cloud drive, is chosen by its sender."""
        base_url = self._base_url
        try:
            url = URL(address, encoded=True)
            is_slack_host = (
                url.scheme.replace("ws", "http") == base_url.scheme
                and f".{url.raw_host}".endswith(f".{base_url.raw_host}")
                and (url.port, url.user) == (base_url.port, None)
            )
        except ValueError:
            is_slack_host = False
        if not is_slack_host:
            raise PlatformError("The file is hosted outside Slack. Upload the file itself.")
        return url


def _create_missing_scope_error(scopes: str) -> LoginRejectedError:
    return LoginRejectedError(
        f"The Slack app lacks {scopes}. Add that under OAuth & Permissions, and reinstall the app."
    )


@contextmanager
def _translate_errors(method: str) -> Iterator[None]:
    try:
        yield
    except SlackApiError as error:
        match getattr(error.response, "data", None):
            case {"error": "missing_scope", "needed": str(needed)}:
                raise _create_missing_scope_error(needed) from None
            case {"error": str(code)} if code in _TOKEN_ERRORS:
                raise LoginRejectedError(_INVALID_BOT_TOKEN_MESSAGE) from None
            case {"error": str(code)}:
                raise MethodRejectedError(method, code) from None
        raise PlatformError(UNREACHABLE_MESSAGE) from None
    # slack-sdk raises ValueError if the response is plain text.
    except (aiohttp.ClientError, TimeoutError, ValueError):
        raise PlatformError(UNREACHABLE_MESSAGE) from None
