"""OpenAI's live web search can open any URL. Cached search contacts no host."""

import re
from typing import Any

from clide.policy.unchecked_features import LIVE_SEARCH
from clide.services.inspector.models.schema import UNKNOWN, Validator, validate_unique_keys
from clide.services.inspector.models.targets import FieldError

_ACCESS_KEY = "external_web_access"
_LIVE_PROBLEM = f"is a live web search, which can open any URL. Set {_ACCESS_KEY} to false"
# These search at every request. After a colon is the name that a user gave to a fine-tuned model.
_SEARCH_MODEL = re.compile(r"[^:]*\bsearch\b", re.IGNORECASE)


def check_tool(validator: Validator, tool: dict[str, Any]) -> None:
    """The default is live access."""
    if tool.get(_ACCESS_KEY) is not False:
        validator.require_opt_in(LIVE_SEARCH, _LIVE_PROBLEM)


def check_uncached_feature(validator: Validator, _: object) -> None:
    problem = (
        "is a web search with no cached mode, which can open any URL."
        f" Use the Responses API's web_search tool with {_ACCESS_KEY} set to false"
    )
    validator.require_opt_in(LIVE_SEARCH, problem)


def check_options(validator: Validator, value: Any) -> None:
    check_uncached_feature(validator, value)
    validator.validate_value(value, UNKNOWN)


def check_model(validator: Validator, value: Any) -> None:
    if isinstance(value, str) and _SEARCH_MODEL.match(value):
        check_uncached_feature(validator, value)
    validator.validate_value(value, UNKNOWN)


def check_settings(validator: Validator, request: dict[str, Any]) -> None:
    """`request` is the body of Codex's `alpha/search`."""
    settings = request.get("settings")
    settings = settings if isinstance(settings, dict) else {}
    try:
        validate_unique_keys(request)
        validate_unique_keys(settings)
        if settings.get(_ACCESS_KEY) != "cached":
            check_tool(validator, settings)
    except FieldError as error:
        error.path.append("settings")
        raise
