"""Evaluates requests to Anthropic's API."""

from clide.services.inspector.models import anthropic
from clide.services.inspector.models.handler import create_handler

HANDLER = create_handler(
    lambda _: (anthropic.REQUEST, anthropic.GLOBAL_FIELDS), anthropic.create_error
)
