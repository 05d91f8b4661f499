"""Evaluates requests to the Gemini API and Code Assist."""

from clide.services.inspector.models import gemini
from clide.services.inspector.models.handler import create_handler

HANDLER = create_handler(lambda _: (gemini.REQUEST, gemini.GLOBAL_FIELDS), gemini.create_error)
