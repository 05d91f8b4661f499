"""Evaluates requests to Copilot's model hosts, which serve both Anthropic's and OpenAI's API."""

from clide.services.inspector.messages import Request
from clide.services.inspector.models import anthropic, openai
from clide.services.inspector.models.handler import create_handler
from clide.services.inspector.models.schema import Schema


def _select_schemas(request: Request) -> tuple[Schema, Schema]:
    api = anthropic if request.path.startswith("/v1/messages") else openai
    return api.REQUEST, api.GLOBAL_FIELDS


# Anthropic's clients read OpenAI's error too.
HANDLER = create_handler(_select_schemas, openai.create_error)
