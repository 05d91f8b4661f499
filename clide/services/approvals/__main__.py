"""The approvals service. It holds the agent's requests, so that root never parses them.

The agent's socket takes access requests, and the guard's denials for the audit log. The operator's
socket takes decisions, which only end a wait. This service cannot grant anything. It also closes a
request that the policy has come to decide, however the operator changed that.
"""

import asyncio
import re
import socket
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from clide.ipc import aio, approvals, health
from clide.ipc.approvals import AccessRequest, Decision, Verdict
from clide.ipc.protocol import Limits
from clide.lib.audit_log.audit_logger import AuditLogger
from clide.lib.denials.access_state import find_deny_entry, is_access_allowed
from clide.policy import reasons
from clide.policy.allowlist import Policy
from clide.runtime import idle_exit, inherited, paths
from clide.services.approvals.queue import LIFETIME_SECONDS, ApprovalQueue
from clide.util.errors import CanceledError, ConflictError, LimitExceededError
from clide.util.file_versions import CachedFile
from clide.util.logs import configure_logging

MAX_WAITER_COUNT = 32
MAX_UNREAD_COUNT = 256
_POLICY_CHECK_SECONDS = 0.5
# An approver's APPROVE follows its grant, and has the duration to report to the agent.
_APPROVAL_DELAY_SECONDS = 5
_MAX_GRANTED_COUNT = 100
_LIMITS = Limits(max_request_bytes=16 << 10)
_TOO_MANY_CLIENTS = "Too many commands are waiting for an answer. End some of them."


class ApprovalService:
    def __init__(self, recorder: AuditLogger) -> None:
        self._queue, self._recorder = ApprovalQueue(), recorder
        # The entry and the future of each request whose decision has not been sent.
        self._decisions: dict[str, tuple[str, asyncio.Future[Decision]]] = {}
        self._granted_entries_by_id: dict[str, str] = {}
        self._policy = CachedFile(paths.POLICY, Policy.from_json)
        self._waiter_count = 0

    async def serve_requests(self, listeners: Mapping[str, socket.socket]) -> None:
        agent_handlers = [
            aio.bind_handler(approvals.REQUEST_ACCESS, self._request_access),
            aio.bind_handler(approvals.REPORT_GUARD_DENIAL, self._record_guard_denial),
        ]
        operator_handlers = [
            aio.bind_handler(approvals.LIST_REQUESTS, self._list_requests),
            aio.bind_handler(approvals.APPROVE, self._approve_request),
            aio.bind_handler(approvals.DECLINE, self._decline_request),
        ]
        agent_server = aio.Server(agent_handlers, _LIMITS, self._check_unread_count)
        await agent_server.start(listeners["approvals-agent"])
        await aio.Server(operator_handlers, _LIMITS).start(listeners["approvals-operator"])
        await health.start_probe_server(listeners["approvals-probe"])
        await idle_exit.exit_when_idle(self._is_idle)

    def _is_idle(self) -> bool:
        is_empty = self._queue.is_empty(time.time()) and not self._decisions
        return is_empty and self._recorder.flush_lost_count()

    def _check_unread_count(self, unread_count: int) -> None:
        if unread_count >= MAX_UNREAD_COUNT:
            self._recorder.report_lost_events(1)  # It may have been a guard denial.
            raise LimitExceededError(_TOO_MANY_CLIENTS)

    async def _request_access(
        self, params: approvals.AccessParams, connection: aio.Connection
    ) -> Decision:
        if self._waiter_count >= MAX_WAITER_COUNT:
            raise LimitExceededError(_TOO_MANY_CLIENTS)
        self._close_decided_requests()
        request, is_new = self._queue.add_request(params.entry, params.reason, time.time())
        if is_new:
            self._recorder.record_event("request", "asked", entry=request["entry"])
            loop = asyncio.get_running_loop()
            self._decisions[request["id"]] = request["entry"], loop.create_future()
            loop.call_later(LIFETIME_SECONDS, self._expire_request, request["id"])
            loop.call_later(_POLICY_CHECK_SECONDS, self._poll_policy, request["id"])
        connection.send_progress(request)
        return await self._wait_for_decision(self._decisions[request["id"]][1], connection)

    async def _wait_for_decision(
        self, decision: asyncio.Future[Decision], connection: aio.Connection
    ) -> Decision:
        disconnect = asyncio.create_task(connection.wait_for_disconnect())
        futures: list[asyncio.Future[Any]] = [decision, disconnect]
        self._waiter_count += 1
        try:
            await asyncio.wait(futures, return_when=asyncio.FIRST_COMPLETED)
        finally:
            self._waiter_count -= 1
            disconnect.cancel()
        if not decision.done():
            raise CanceledError("The client stopped waiting. The request is still pending.")
        return decision.result()

    async def _record_guard_denial(self, params: approvals.GuardDenialParams, _: object) -> None:
        """The guard runs as the agent, so every field is untrusted."""
        agent, tool, rule = (
            re.sub(r"[^A-Za-z0-9_ /.-]", "?", text[:64])
            for text in (params.agent, params.tool, params.rule)
        )
        path = params.path.encode(errors="replace").decode()
        self._recorder.record_event(
            "veto", "refused", agent=agent, tool=tool, reason=rule, path=path
        )

    async def _list_requests(self, *_: object) -> list[AccessRequest]:
        self._close_decided_requests()
        return list(self._queue.pending.values())

    async def _approve_request(self, params: approvals.ApproveParams, _: object) -> None:
        if params.id not in self._granted_entries_by_id:
            self._mark_granted(params.id)
        self._send_decision(params.id, {"verdict": "granted", "seconds": params.seconds})

    async def _decline_request(self, params: approvals.DeclineParams, _: object) -> None:
        pending_request, policy = self._queue.pending.get(params.id), self._load_policy()
        entry = (
            pending_request["entry"]
            if pending_request
            else self._granted_entries_by_id.get(params.id)
        )
        if entry and policy and is_access_allowed(policy, entry):
            raise ConflictError(
                f"{entry} has already been allowed, and declining does not close it."
                " Revoke it in the panel's allowlist, or with `clide deny`."
            )
        self._close_request(params.id, "declined", "unanswered" if params.is_unanswered else None)

    def _expire_request(self, request_id: str) -> None:
        if request_id in self._queue.pending:
            self._close_request(request_id, "expired")

    def _load_policy(self) -> Policy | None:
        """Return None if the firewall is off, or a failed reload has deleted the policy."""
        with suppress(FileNotFoundError):
            return self._policy.get_value() if paths.PACKET_FILTER.exists() else None
        return None

    def _poll_policy(self, request_id: str) -> None:
        self._close_decided_requests()
        if request_id in self._queue.pending:
            loop = asyncio.get_running_loop()
            loop.call_later(_POLICY_CHECK_SECONDS, self._poll_policy, request_id)

    def _close_decided_requests(self) -> None:
        policy = self._load_policy() if self._queue.pending else None
        # A reload writes the policy before the gateway enforces it.
        if not policy or paths.PENDING_RELOAD.exists():
            return
        for request_id, request in list(self._queue.pending.items()):
            if find_deny_entry(policy, request["entry"]):
                self._close_request(request_id, "declined", reasons.REMOVED)
            elif is_access_allowed(policy, request["entry"]):
                self._mark_granted(request_id)
                asyncio.get_running_loop().call_later(
                    _APPROVAL_DELAY_SECONDS,
                    self._send_decision,
                    request_id,
                    Decision(verdict="granted"),
                )

    def _mark_granted(self, request_id: str) -> None:
        entry = self._queue.close_request(request_id, "granted", time.time())["entry"]
        items = [*self._granted_entries_by_id.items(), (request_id, entry)]
        self._granted_entries_by_id = dict(items[-_MAX_GRANTED_COUNT:])

    def _close_request(self, request_id: str, verdict: Verdict, reason: str | None = None) -> None:
        self._queue.close_request(request_id, verdict, time.time())
        self._send_decision(request_id, {"verdict": verdict}, reason)

    def _send_decision(
        self, request_id: str, decision: Decision, reason: str | None = None
    ) -> None:
        """Only the first decision on a request is sent and logged."""
        if request_id not in self._decisions:
            return
        entry, future = self._decisions.pop(request_id)
        details: dict[str, Any] = {"reason": reason} if reason else {}
        if "seconds" in decision:
            details["seconds"] = decision["seconds"]
        self._recorder.record_event("request", decision["verdict"], entry=entry, **details)
        future.set_result(decision)


if __name__ == "__main__":
    configure_logging("approvals")
    asyncio.run(
        ApprovalService(AuditLogger.from_inherited_pipe()).serve_requests(
            inherited.take_sockets("approvals-")
        )
    )
