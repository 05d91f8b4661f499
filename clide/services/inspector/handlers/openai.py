"""Evaluates requests to OpenAI's API and ChatGPT's Codex backend."""

from clide.policy.rule import decode_path
from clide.services.inspector.messages import Request
from clide.services.inspector.models import openai
from clide.services.inspector.models.handler import create_handler
from clide.services.inspector.models.schema import Check, Schema


def _select_schemas(request: Request) -> tuple[Schema | Check, Schema]:
    is_search = "/alpha/search" in decode_path(request.path).lower()
    return openai.check_search_request if is_search else openai.REQUEST, openai.GLOBAL_FIELDS


HANDLER = create_handler(_select_schemas, openai.create_error)
