"""Runs a request's handler under the current policy, and reports a denial."""

import json
import logging
import traceback
from functools import cache
from importlib import import_module
from pathlib import Path

from clide.lib.audit_log.audit_logger import AuditLogger
from clide.policy import reasons
from clide.policy.allowlist import Policy
from clide.services.inspector.messages import Context, DenialError, Handler, Request, Response
from clide.util.file_versions import CachedFile

log = logging.getLogger(__name__)


class PolicyFile:
    def __init__(self, path: Path) -> None:
        self._file = CachedFile(path, Policy.from_json)

    def get_policy(self) -> Policy:
        """Raise OSError while a failed reload has left no policy."""
        return self._file.get_value()


@cache
def load_handler(name: str) -> Handler:
    handler: Handler = import_module(f"clide.services.inspector.handlers.{name}").HANDLER
    return handler


async def evaluate_request(handler: Handler, request: Request, context: Context) -> Response | None:
    """May replace `request.body`. Any failure is a denial."""
    try:
        if handler.rewrite_body:
            request.body = await handler.rewrite_body(request)
        return await handler.inspect_request(request, context)
    except DenialError:
        raise
    except Exception as error:
        # The exception's message could quote the body.
        frames = traceback.extract_tb(error.__traceback__, limit=-3)
        locations = ", ".join(f"{frame.filename}:{frame.lineno}" for frame in frames)
        log.error("The inspector failed with %s at %s", type(error).__name__, locations)
        detail = "try again. `clide logs` on the host has the cause"
        raise DenialError(reasons.INSPECTOR_FAILED, detail, status=503) from None


def report_denial(
    denial: DenialError, handler: Handler, request: Request, address: str, recorder: AuditLogger
) -> tuple[int, bytes]:
    """Record the audit event, and return the status and body for the client."""
    details = {"field": denial.field, "required_entry": denial.required_entry}
    recorder.record_event(
        "web",
        "refused",
        name=request.host,
        address=address,
        port=request.port,
        method=request.method,
        path=request.path,
        reason=denial.reason,
        **{key: value for key, value in details.items() if value},
    )
    text = f"clide refused {request.method} {request.host}{request.path[:256]}: {denial}."
    status, error = handler.create_error(text, denial.status)
    return status, error if isinstance(error, bytes) else json.dumps(error).encode()
