"""An operator's grants and decisions on access requests. Each blocks until it is enforced."""

from contextlib import suppress

from clide.ipc import approvals, controller
from clide.ipc.approvals import AccessRequest
from clide.policy.syntax import normalize_entry
from clide.util.errors import (
    ClideError,
    ConflictError,
    InvalidInputError,
)


def allow_entry(user_input: str, seconds: int, user: str) -> None:
    entry = normalize_entry(user_input)
    if entry.startswith("!"):
        raise InvalidInputError(
            "An entry with ! allows nothing. Leave the ! out, or revoke the entry."
        )
    controller.grant_entry(entry, seconds, user)


def get_pending_request(request_id: str) -> AccessRequest:
    for request in approvals.list_requests():
        if request["id"] == request_id:
            return request
    raise approvals.create_not_pending_error(request_id)


def approve_request(request_id: str, expected_entry: str, seconds: int, user: str) -> None:
    """The agent can misrepresent an id, so the operator must also name the entry."""
    if (entry := get_pending_request(request_id)["entry"]) != expected_entry:
        raise ConflictError(f"That request is for {entry}. To allow it, name that entry.")
    allow_entry(entry, seconds, user)
    with suppress(ClideError):  # The grant is enforced even if the request has just expired.
        approvals.send_request(approvals.APPROVE(request_id, seconds))


def decline_request(request_id: str, *, is_unanswered: bool = False) -> None:
    approvals.send_request(approvals.DECLINE(request_id, is_unanswered))
