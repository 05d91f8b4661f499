"""Parses the body of a request to a model API, and decides which other bodies are uploads."""

import re
from functools import cache
from typing import Any

from clide.catalog.providers import load_providers
from clide.policy import reasons
from clide.policy.allowlist import Policy
from clide.policy.entry import Entry
from clide.policy.rule import Rule, decode_path, format_request_line
from clide.policy.syntax import parse_entry
from clide.services.inspector.bodies import parse_json
from clide.services.inspector.messages import WEBSOCKET, DenialError, Request
from clide.util.errors import quote_text

# With any other type, a server could read the same bytes as a form, protobuf or another charset.
_JSON_CONTENT_TYPE = re.compile(
    r'(?:(?:application/json|text/plain)(?: *; *charset="?utf-8"?)?)?', re.IGNORECASE
)
_JSON_OBJECT_START = re.compile(rb"\s*\{")
_GOOGLE_UPLOAD_PREFIX = "/upload/"
# The text up to the next lone surrogate, and that surrogate's escape.
_LONE_SURROGATE = re.compile(
    rb"(?is)((?:[^\\]++|\\ud[89ab]..\\ud[c-f]..|\\(?!ud[89a-f][0-9a-f]{2}).?)*+)(\\u....)?"
)
# Each repair is a Python call, which would otherwise block all other requests for seconds.
MAX_REPAIR_COUNT = 10_000


def parse_document(request: Request, policy: Policy) -> Any:
    """Return the body's JSON object, or None for an upload. May repair `request.body`."""
    if not request.body:
        return None
    if request.method != WEBSOCKET:
        content_type = ",".join(request.headers.getall("content-type", []))
        if _is_upload(request, content_type, policy):
            return None
        if not _JSON_CONTENT_TYPE.fullmatch(content_type):
            raise _create_content_type_error(request, content_type)
    try:
        document = parse_json(request.body)
    except DenialError:
        # JavaScript leaves half of a surrogate pair when it truncates a string.
        request.body = _LONE_SURROGATE.sub(
            lambda match: match[1] + rb"\ufffd" * bool(match[2]), request.body, MAX_REPAIR_COUNT
        )
        document = parse_json(request.body)
    if not isinstance(document, dict):
        raise DenialError(reasons.BODY_MALFORMED, "send a JSON object")
    return document


def _is_upload(request: Request, content_type: str, policy: Policy) -> bool:
    is_json = _JSON_OBJECT_START.match(request.body) or "application/json" in content_type.lower()
    # Google's SDK labels a file's content as JSON too.
    if is_json and not request.path.startswith(_GOOGLE_UPLOAD_PREFIX):
        return False
    line = format_request_line(request.method, request.host, request.port, request.path)
    entries = (
        entry for entry in policy.find_entries(request.host) if entry.rule and not entry.removes
    )
    if not any(entry.request_matcher.search(line) for entry in entries):
        return False
    # A broad rule must not exempt an inference request in another encoding.
    return _is_multipart(content_type) or not _compile_builtin_writes().search(decode_path(line))


def _is_multipart(content_type: str) -> bool:
    return content_type.lower().startswith("multipart/form-data") and "," not in content_type


@cache
def _compile_builtin_writes() -> re.Pattern[str]:
    """Match any spelling of an endpoint that is open by default."""
    rules = [rule for provider in load_providers().values() for rule in provider.writes]
    patterns = (parse_entry(f"!{rule}").request_pattern.removeprefix("(?i)") for rule in rules)
    return re.compile("|".join(patterns), re.IGNORECASE)


def _create_content_type_error(request: Request, content_type: str) -> DenialError:
    detail = f"Content-Type is {quote_text(content_type)}. Send application/json in UTF-8"
    entry = ""
    if _is_multipart(content_type):
        entry = str(Entry(request.host, rule=Rule((request.method,), request.path)))
        detail += f". For an upload, the operator can add {entry} to CLIDE_ALLOWED_HOSTS"
    return DenialError(reasons.BODY_MALFORMED, detail, field="Content-Type", required_entry=entry)
