"""Lists the agent's access requests, and sends the operator's decisions."""

import json
from contextlib import suppress
from typing import NamedTuple

from clide.host.cli import rpc
from clide.host.cli.box import Box
from clide.ipc import approvals
from clide.ipc.protocol import Request
from clide.lib.denials.fixes import get_request_warning
from clide.policy.access_request import normalize_request
from clide.policy.allowlist import Policy
from clide.runtime import accounts, paths
from clide.util.errors import NotFoundError


class PendingRequest(NamedTuple):
    id: str
    entry: str
    reason: str
    time: float
    caution: str | None


class ApprovalClient:
    def __init__(self, box: Box) -> None:
        self._box = box

    def list_requests(self) -> list[PendingRequest]:
        """Each entry is parsed again here, and that normalized form is shown and granted."""
        requests: list[approvals.AccessRequest] = self._box.run_helper(
            "list-requests", user=accounts.PORTAL_USER
        )
        policy = self._fetch_policy() if requests else Policy([])
        entries = (normalize_request(request["entry"]) for request in requests)
        return [
            PendingRequest(
                r["id"], entry, r["reason"], r["time"], get_request_warning(policy, entry)
            )
            for r, entry in zip(requests, entries, strict=True)
        ]

    def get_request(self, request_id: str) -> PendingRequest:
        for request in self.list_requests():
            if request.id == request_id:
                return request
        raise approvals.create_not_pending_error(request_id)

    def approve_request(self, request: PendingRequest, seconds: int) -> None:
        self._box.run_control_command("grant", request.entry, str(seconds))
        with suppress(NotFoundError):  # The service closes a request once its entry is allowed.
            self._send_decision(approvals.APPROVE(request.id, seconds))

    def decline_request(self, request: PendingRequest) -> None:
        self._send_decision(approvals.DECLINE(request.id))

    def _fetch_policy(self) -> Policy:
        return Policy.from_json(json.dumps(self._box.run_control_command("policy")))

    def _send_decision(self, request: Request[None]) -> None:
        command = self._box.build_rpc_command(
            paths.ACCESS_DECISION_SOCKET, accounts.PORTAL_USER, approvals.TIMEOUT_SECONDS
        )
        rpc.send_request(command, request, approvals.NO_RESPONSE_MESSAGE)
