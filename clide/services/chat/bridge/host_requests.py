"""Asks the owners to approve an agent's request for a host."""

import asyncio

from clide.ipc import approvals
from clide.lib import access_grants
from clide.lib.denials.access_state import is_access_allowed
from clide.lib.denials.fixes import get_request_warning
from clide.lib.denials.listing import load_active_policy
from clide.policy.access_request import normalize_request
from clide.policy.allowlist import Policy
from clide.services.chat.bridge.audit_logger import ChatAuditLogger
from clide.services.chat.bridge.markdown import format_inline_code
from clide.services.chat.bridge.questions import Question, QuestionManager
from clide.services.chat.platform import Button
from clide.util.errors import ClideError

_BUTTONS = (
    Button("Allow for 1h", "3600", "yes"),
    Button("Allow permanently", "0"),
    Button("Refuse", "no", "no"),
)


class HostRequestHandler:
    def __init__(self, questions: QuestionManager, audit_logger: ChatAuditLogger) -> None:
        self._questions, self._audit_logger = questions, audit_logger
        self._pending: set[tuple[str, str]] = set()

    async def handle_request(self, channel_id: str, request_id: str) -> None:
        if (channel_id, request_id) in self._pending:
            return
        self._pending.add((channel_id, request_id))
        try:
            await self._request_owner_approval(channel_id, request_id)
        finally:
            self._pending.remove((channel_id, request_id))

    async def _request_owner_approval(self, channel_id: str, request_id: str) -> None:
        request = await asyncio.to_thread(access_grants.get_pending_request, request_id)
        entry = format_inline_code(request["entry"], len(request["entry"]))
        warning = await asyncio.to_thread(_format_caution, request["entry"])
        heading = (
            f"The agent requests access to {entry}.{warning} An owner must answer. Its reason:"
        )

        async def check_settled() -> str | None:
            return await asyncio.to_thread(_describe_outcome, request)

        question = Question(
            heading, request["reason"], _BUTTONS, is_owner_only=True, check_settled=check_settled
        )
        answer = await self._questions.ask_question(channel_id, question)
        if not answer and await check_settled():
            return
        if not answer or answer.button.value == "no":
            await asyncio.to_thread(
                access_grants.decline_request, request["id"], is_unanswered=not answer
            )
            return
        seconds, user = int(answer.button.value), self._audit_logger.format_user(answer.sender)
        await asyncio.to_thread(
            access_grants.approve_request, request["id"], request["entry"], seconds, user
        )


def _describe_outcome(request: approvals.AccessRequest) -> str | None:
    """Return None while `request` is pending, or if the approvals service does not respond."""
    try:
        if request in approvals.list_requests():
            return None
    except ClideError:
        return None
    policy = load_active_policy()
    if policy and is_access_allowed(policy, normalize_request(request["entry"])):
        return "It was allowed outside this conversation."
    return "It was declined outside this conversation, or has expired."


def _format_caution(entry: str) -> str:
    text = get_request_warning(load_active_policy() or Policy([]), normalize_request(entry))
    return f" Caution: it {format_inline_code(text, len(text))}." if text else ""
