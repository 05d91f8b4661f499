"""The firewall controller's methods and client, for root, the portal and the chat service."""

import json
import socket
import time
from contextlib import suppress
from typing import NamedTuple, TypedDict

from clide.ipc import client
from clide.ipc.protocol import JsonObject, Method, NoParams, NoResponseError, Request
from clide.runtime import paths
from clide.util.errors import ClideError, InvalidSettingsError, ServiceUnavailableError

MAX_GRANT_SECONDS = 10**9
_HALT_TIMEOUT_SECONDS = 30
# The controller responds only once a change is enforced, however slow the machine is.
_RESPONSE_TIMEOUT_SECONDS = 300
# Long enough for the watchdog to replace a gateway that hangs.
_RETRY_PERIOD_SECONDS = 60
_RETRY_INTERVAL_SECONDS = 0.5


class GrantParams(NamedTuple):
    entry: str
    # With 0, the grant never expires.
    seconds: int
    # Set by the client, so that a repeated request yields the same grant.
    issued_at: float
    user: str | None = None


class RevokeParams(NamedTuple):
    entry: str
    user: str | None = None


class ReloadResult(TypedDict):
    # Why a change that was accepted is not yet enforced.
    reload_error: str | None
    should_retry: bool
    was_revoked: bool


SYNC = Method("sync", NoParams, ReloadResult)
GRANT = Method("grant", GrantParams, ReloadResult)
REVOKE = Method("revoke", RevokeParams, ReloadResult)


def read_status() -> JsonObject:
    """Return the active policy's status, with the outcome of the last edit."""
    return {**json.loads(paths.LAST_EDIT.read_text()), **json.loads(paths.STATUS.read_text())}


def sync_settings() -> None:
    """Return once the settings files are enforced."""
    _send_until_enforced(SYNC())


def grant_entry(entry: str, seconds: int, user: str | None = None) -> None:
    """Return once the grant is enforced. With `seconds` 0 it never expires."""
    _send_until_enforced(GRANT(entry, seconds, time.time(), user))


def revoke_entry(entry: str, user: str | None = None) -> bool:
    """Return, once the revocation is enforced, whether `entry` had a grant."""
    return _send_until_enforced(REVOKE(entry, user))


def _send_until_enforced(request: Request[ReloadResult]) -> bool:
    """Repeat `request`, which is idempotent. Return whether any attempt revoked a grant."""
    if not read_status()["firewall"]:
        raise InvalidSettingsError(
            "The firewall is off, so nothing is live. Remove CLIDE_FIREWALL and restart."
        )
    no_response_message = (
        f"No response from the firewall controller at {paths.CONTROL_SOCKET}, so the"
        " change may or may not be enforced. Run `clide status` and `clide logs`."
    )
    was_revoked, deadline = False, None
    while True:
        error: ClideError
        try:
            result = client.send_request(
                paths.CONTROL_SOCKET,
                request,
                timeout_seconds=_RESPONSE_TIMEOUT_SECONDS,
                no_response_message=no_response_message,
            )
        except NoResponseError as no_response:
            # If the controller exited during the request, its replacement finishes the reload.
            error, should_retry = no_response, isinstance(no_response.__cause__, ConnectionError)
        else:
            was_revoked |= result["was_revoked"]
            if not (result["reload_error"] or result["should_retry"]):
                return was_revoked
            should_retry = result["should_retry"]  # True while the gateway is down.
            error_class = ServiceUnavailableError if should_retry else ClideError
            error = error_class(result["reload_error"])
        deadline = deadline or time.monotonic() + _RETRY_PERIOD_SECONDS
        if not should_retry or time.monotonic() >= deadline:
            raise error
        time.sleep(_RETRY_INTERVAL_SECONDS)


def halt_agent() -> None:
    """Kill every process of the agent. Connecting is the whole request."""
    with suppress(OSError), socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(_HALT_TIMEOUT_SECONDS)
        connection.connect(str(paths.HALT_SOCKET))
        if connection.recv(8) == b"ok\n":
            return
    raise ServiceUnavailableError("The agent could not be stopped. Run `clide down`.")
