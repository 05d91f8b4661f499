"""Requests that a handler sends itself: to resolve an id, or to redact a response."""

import json
import re
from dataclasses import replace
from http import HTTPStatus
from typing import Any

from multidict import CIMultiDict

from clide.services.inspector.bodies import parse_json
from clide.services.inspector.forges.access import create_unresolved_denial
from clide.services.inspector.messages import Context, Request, Response

# No other header of the client's is copied, so that it cannot influence the lookup.
_LOOKUP_HEADERS = ("host", "user-agent", "authorization", "private-token")


async def fetch_json(
    request: Request, context: Context, field: str, path: str, payload: object = None
) -> Any:
    """GET `path`, or POST `payload` to it, with the credential of `request`."""
    headers = CIMultiDict(
        (name, value) for name, value in request.headers.items() if name.lower() in _LOOKUP_HEADERS
    )
    headers["accept"] = "application/json"
    lookup = replace(request, method="GET", path=path, query="", headers=headers, body=b"")
    if payload is not None:
        headers["content-type"] = "application/json"
        lookup.method, lookup.body = "POST", json.dumps(payload).encode()
    try:
        response = await context.send_subrequest(lookup)
    except (OSError, EOFError) as error:
        cause = f"the lookup failed with {type(error).__name__}. Try again"
        raise create_unresolved_denial(field, cause) from None
    if response.status != HTTPStatus.OK:
        cause = f"{request.host} answered the lookup with status {response.status}"
        raise create_unresolved_denial(field, f"{cause}. Check the id and the key")
    return parse_json(response.body)


async def forward_and_redact_response(
    request: Request, context: Context, key_pattern: str
) -> Response:
    """Forward `request`. In a JSON response, empty each string whose key matches."""
    # A partial or upgraded response could hold the value without its key.
    for name in ("range", "upgrade"):
        request.headers.popall(name, None)
    response = await context.send_subrequest(request)
    # With `?callback=`, GitHub wraps the JSON in JavaScript. A diff is left as it is.
    if re.search("json|javascript", response.headers.get("content-type", "json")):
        pattern = rb'("(?:%s)"\s*:\s*")[^"]+' % key_pattern.encode()
        response.body = re.sub(pattern, rb"\1", response.body)
    return response
