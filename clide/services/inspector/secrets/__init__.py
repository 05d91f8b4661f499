"""Replaces the project's secret values with placeholders in requests to model APIs."""

from functools import cache

from clide.lib.audit_log.audit_logger import AuditLogger
from clide.runtime import paths
from clide.services.inspector.messages import Request
from clide.services.inspector.secrets.redactor import Redactor


async def redact_secrets(request: Request) -> bytes:
    """Return `request.body` itself if it holds no secret. Raise DenialError if that is unknown."""
    redactor = _get_redactor()
    return await redactor.redact_request(request) if redactor and request.body else request.body


@cache
def _get_redactor() -> Redactor | None:
    """Plain `docker run` has no `checkpoints` container, and so no scanner."""
    return Redactor(AuditLogger.from_inherited_pipe()) if paths.has_sidecar() else None
