"""The methods of the approvals service, and the client of the operator's socket."""

from typing import Literal, NamedTuple, NotRequired, TypedDict

from clide.ipc import client
from clide.ipc.protocol import Method, NoParams, Request, Result
from clide.runtime import on_demand, paths
from clide.util.errors import NotFoundError, quote_text

TIMEOUT_SECONDS = 10
NO_RESPONSE_MESSAGE = "No response from the box's approvals service. Try again."

Verdict = Literal["granted", "declined", "expired"]


class AccessRequest(TypedDict):
    """It never changes and its id is never reused, so a decision applies to what was shown."""

    id: str
    entry: str
    reason: str
    time: float


class Decision(TypedDict):
    verdict: Verdict
    # The duration of the grant. It is absent if the entry was allowed by other means.
    seconds: NotRequired[int]


class AccessParams(NamedTuple):
    entry: str
    reason: str


class GuardDenialParams(NamedTuple):
    agent: str = ""
    tool: str = ""
    rule: str = ""
    path: str = ""


class ApproveParams(NamedTuple):
    id: str
    seconds: int


class DeclineParams(NamedTuple):
    id: str
    # The question timed out or was withdrawn, so no operator has decided on the host.
    is_unanswered: bool = False


# On the agent's socket. The progress of REQUEST_ACCESS is the AccessRequest, sent once.
REQUEST_ACCESS = Method("request_access", AccessParams, Decision)
REPORT_GUARD_DENIAL = Method("report_guard_denial", GuardDenialParams, type(None))
# On the operator's socket. APPROVE only ends the wait: the controller makes the grant.
LIST_REQUESTS = Method("list_requests", NoParams, list[AccessRequest])
APPROVE = Method("approve", ApproveParams, type(None))
DECLINE = Method("decline", DeclineParams, type(None))


def create_not_pending_error(request_id: str) -> NotFoundError:
    return NotFoundError(
        f"No request {quote_text(request_id)} is waiting: it was allowed, declined or has expired."
        " The panel and `clide status` list what is allowed now."
    )


def list_requests(timeout_seconds: float = TIMEOUT_SECONDS) -> list[AccessRequest]:
    """Return the pending requests, without starting an inactive service."""
    if on_demand.is_inactive("approvals"):
        return []
    return send_request(LIST_REQUESTS(), timeout_seconds)


def send_request(request: Request[Result], timeout_seconds: float = TIMEOUT_SECONDS) -> Result:
    return client.send_request(
        paths.ACCESS_DECISION_SOCKET,
        request,
        timeout_seconds=timeout_seconds,
        no_response_message=NO_RESPONSE_MESSAGE,
    )
