"""`clide request`. It exits 0 only once the entry is allowed."""

import select
import sys
import time

from clide.agent.cli.post import announce_request
from clide.ipc import approvals, client
from clide.ipc.client import ResponseReader
from clide.lib.denials.access_state import find_deny_entry, is_access_allowed
from clide.lib.denials.listing import load_active_policy
from clide.policy.access_request import normalize_request, require_reason
from clide.runtime import paths
from clide.util import console, durations
from clide.util.errors import OperationTimeoutError, PermissionDeniedError

EXIT_STILL_PENDING = 75  # EX_TEMPFAIL
_POLL_INTERVAL_SECONDS = 1
_NO_RESPONSE_MESSAGE = "The approvals service restarted, and lost the request. Run this again."


def request_access(entry_text: str, reason: str, timeout_seconds: float) -> None:
    entry = normalize_request(entry_text)
    require_reason(reason)
    if _is_allowed(entry):
        print(f"{entry} is already allowed.")
        return
    access_request = approvals.REQUEST_ACCESS(entry, reason)
    with (
        client.open_connection(
            paths.ACCESS_REQUEST_SOCKET, None, _NO_RESPONSE_MESSAGE
        ) as connection,
        client.start_request(
            connection, access_request, _NO_RESPONSE_MESSAGE, is_buffered=False
        ) as responses,
    ):
        pending_request: approvals.AccessRequest = responses.read_progress()
        announce_request(pending_request["id"])
        console.print_message(
            f"Waiting for the operator to run `clide approve {pending_request['id']}` on the host."
        )
        print(_wait_for_decision(responses, entry, time.monotonic() + timeout_seconds))


def _wait_for_decision(
    responses: ResponseReader[approvals.Decision], entry: str, deadline: float
) -> str:
    # The operator may also use `clide allow` or edit .env, and then the response is delayed.
    is_allowed = False
    while not select.select([responses.stream], [], [], _POLL_INTERVAL_SECONDS)[0]:
        if is_allowed:
            return f"{entry} is now allowed."
        is_allowed = _is_allowed(entry)
        if not is_allowed and time.monotonic() >= deadline:
            console.print_message(
                "No decision yet. The request is still pending; run this again to keep waiting."
            )
            sys.exit(EXIT_STILL_PENDING)
    match responses.read_result():
        case {"verdict": "granted", "seconds": int(seconds)}:
            return f"{entry} is allowed {durations.format_validity_period(seconds)}."
        case {"verdict": "granted"}:
            return f"{entry} is now allowed."
        case {"verdict": "declined"}:
            raise PermissionDeniedError(f"The operator declined {entry}. Go on without it.")
    raise OperationTimeoutError(
        f"Nobody answered the request for {entry}. Tell the operator, then ask again."
    )


def _is_allowed(entry_text: str) -> bool:
    if not (policy := load_active_policy()):
        return True
    if removal := find_deny_entry(policy, entry_text):
        raise PermissionDeniedError(
            f"The operator has ruled this out with {removal}, which no grant can undo."
        )
    return is_access_allowed(policy, entry_text)
