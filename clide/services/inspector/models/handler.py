"""Builds the handler of one model API from its schemas."""

import asyncio
import re
from collections.abc import Callable
from functools import partial
from http import HTTPStatus
from typing import Any
from urllib.parse import parse_qsl

from clide.policy import reasons
from clide.services.inspector.messages import Context, DenialError, Handler, Request
from clide.services.inspector.models.documents import parse_document
from clide.services.inspector.models.schema import Check, Schema, Validator
from clide.services.inspector.models.targets import FieldError
from clide.services.inspector.secrets import redact_secrets
from clide.util.errors import escape_text

_MAX_FIELD_LENGTH = 200
_MAX_PARAMETER_DEPTH = 20
# Google's other `$` parameters can replace the body or its content type.
_SAFE_SYSTEM_PARAMETERS = ("$alt", "$fields", "$prettyPrint", "$.xgafv")
# Freeing a document takes a tenth as long as parsing it, so that waits until forwarding has begun.
_last_document: list[Any] = []


def create_handler(
    select_schemas: Callable[[Request], tuple[Schema | Check, Schema]],
    create_error: Callable[[str, int], object],
) -> Handler:
    """`select_schemas` returns the schema of the request, and that of its global fields."""

    async def inspect_request(request: Request, context: Context) -> None:
        schema, global_schema = select_schemas(request)
        validator = Validator(context.policy, request.host, global_schema)
        try:
            for parameter in _parse_parameters(request.query):
                validator.validate_value(parameter, schema)
            _last_document.clear()
            _last_document.append(parse_document(request, validator.policy))
            asyncio.get_running_loop().call_soon(_last_document.clear)
            validator.validate_value(_last_document[0], schema)
        except FieldError as error:
            raise _create_denial(error) from None

    return Handler(inspect_request, partial(_create_response, create_error), redact_secrets)


def _parse_parameters(query: str) -> list[Any]:
    """Google's servers merge `a.b=c` into the body, so each parameter becomes such an object."""
    parameters = []
    for name, text in parse_qsl(query.replace(";", "&"), keep_blank_values=True):
        if name.startswith("$") and name not in _SAFE_SYSTEM_PARAMETERS:
            detail = f"remove the query parameter {escape_text(name[:_MAX_FIELD_LENGTH])}"
            raise DenialError(reasons.BODY_MALFORMED, detail, field="query")
        value: Any = text
        for key in reversed(
            re.split(r"[.\[\]]+", name.strip(".[] "), maxsplit=_MAX_PARAMETER_DEPTH)
        ):
            value = {key: value}
        parameters.append(value)
    return parameters


def _create_denial(error: FieldError) -> DenialError:
    steps = (f"[{key}]" if isinstance(key, int) else f".{key}" for key in reversed(error.path))
    field = escape_text("".join(steps).removeprefix(".")[-_MAX_FIELD_LENGTH:])
    detail = f"{field} {error}"
    if error.required_entry:
        detail += f". Only the operator can add {error.required_entry} to CLIDE_ALLOWED_HOSTS"
    return DenialError(error.reason, detail, field=field, required_entry=error.required_entry)


def _create_response(
    create_error: Callable[[str, int], object], text: str, status: int
) -> tuple[int, object]:
    # After any other 4xx status, some CLI retries or asks for a new login and hides the text.
    status = status if status >= HTTPStatus.INTERNAL_SERVER_ERROR else HTTPStatus.BAD_REQUEST.value
    return status, create_error(text, status)
