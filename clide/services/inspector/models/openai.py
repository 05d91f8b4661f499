"""OpenAI's Responses, Chat Completions and Realtime APIs, and Codex's own endpoints."""

from typing import Any

from clide.services.inspector.models import openai_search
from clide.services.inspector.models.gemini import check_cached_content
from clide.services.inspector.models.schema import (
    TEXT,
    UNKNOWN,
    Schema,
    Validator,
    check_download,
    create_opt_in_check,
    require_allowed_domains,
)


def _check_prompt(validator: Validator, value: Any) -> None:
    if isinstance(value, dict):
        validator.require_opt_in("prompt", "refers to a stored prompt, which can hold any tool")
        validator.validate_value(value, UNKNOWN)


def _check_container(validator: Validator, value: Any) -> None:
    if isinstance(value, str):
        problem = "refers to a stored container, which can have a network"
        validator.require_opt_in("container_reference", problem)
    else:
        validator.validate_value(value, _CONTAINER)


def _check_page_reference(validator: Validator, value: Any) -> None:
    """`value` is a URL, or the id of a search result."""
    if not (isinstance(value, str) and value.isascii() and value.isidentifier()):
        check_download(validator, value)


_NETWORK_POLICY = Schema(is_closed=True).add_variants(
    {"disabled": UNKNOWN, "allowlist": Schema(check_variant=require_allowed_domains)}
)
_CONTAINER = Schema(is_closed=True).add_variants(
    {"auto container_auto": Schema(skills=Schema("description")), "local": Schema("skills")}
)
_FUNCTION_DATA = "name description parameters output_schema format strict defer_loading"
_FUNCTION = Schema(_FUNCTION_DATA)
_TOOL = Schema(is_closed=True).add_variants(
    {
        # In the Realtime API, a function needs no `type`.
        None: Schema(_FUNCTION_DATA, is_closed=True),
        "function custom tool_search namespace": Schema(
            _FUNCTION_DATA, function=_FUNCTION, custom=_FUNCTION
        ),
        # The client runs the first five. The provider runs the others with no network.
        "local_shell apply_patch computer computer_use computer_use_preview"
        " image_generation programmatic_tool_calling clock video_read": UNKNOWN,
        "file_search": Schema("filters"),
        "web_search web_search_*": Schema("filters", check_variant=openai_search.check_tool),
        "web_search_preview web_search_preview_*": Schema(
            "filters", check_variant=openai_search.check_uncached_feature
        ),
        "code_interpreter shell": Schema(container=_check_container, environment=_CONTAINER),
        "mcp": Schema(
            "server_description",
            connector_id=create_opt_in_check("connector_id", "names a third party's service"),
            tunnel_id=create_opt_in_check("tunnel_id", "names a server that clide cannot see"),
        ),
    }
)
# The `tools` of a `configuration_update`.
_TOOL_UPDATE = Schema("remove reference", is_closed=True, definition=_TOOL)
_TOOL_UPDATE.add_fields(add=_TOOL_UPDATE, replace=_TOOL_UPDATE)

_PART = Schema(
    "text refusal transcript annotations logprobs filename encrypted_content", allows_text=True
)
_PART.add_variants({"input_json": Schema("data")})
_ITEM_DATA = (
    "id call_id role name namespace status phase internal_chat_message_metadata_passthrough"
)
_ITEM = Schema(_ITEM_DATA, allows_text=True, content=_PART, output=_PART, text=TEXT)
_ITEM.add_variants(
    {
        # Earlier calls and results, which the provider does not repeat.
        "function_call custom_tool_call tool_search_call mcp_call mcp_approval_request": Schema(
            f"{_ITEM_DATA} arguments input output error"
        ),
        "web_search_call file_search_call code_interpreter_call computer_call local_shell_call"
        " apply_patch_call program program_output": Schema(
            f"{_ITEM_DATA} action actions queries results result code outputs operation"
        ),
        "shell_call shell_call_output": Schema(f"{_ITEM_DATA} action output environment"),
        "reasoning": Schema(f"{_ITEM_DATA} summary content encrypted_content"),
        "image_generation_call": Schema(f"{_ITEM_DATA} result revised_prompt"),
        "mcp_list_tools": Schema("tools"),
        "configuration_update": Schema(tools=_TOOL_UPDATE, text=Schema("format")),
    }
)
_PAGE = Schema("pattern", ref_id=_check_page_reference)
_QUERY = Schema("q domains")

REQUEST = Schema(
    "metadata client_metadata stop suffix response_format prediction user",
    input=_ITEM,
    item=_ITEM,
    items=_ITEM,
    instructions=_ITEM,
    messages=Schema(
        # The SDK resends the `parsed` that its `completions.parse` adds to a message.
        "role name refusal tool_calls tool_call_id function_call annotations parsed"
        " reasoning_text reasoning_content",
        content=_PART,
    ),
    functions=_FUNCTION,
    model=openai_search.check_model,
    web_search_options=openai_search.check_options,
    questions=Schema("name choices levels", instructions=_PART),
    text=Schema("format"),
    # Codex's `alpha/search` and `memories/trace_summarize`.
    commands=Schema(
        search_query=_QUERY, literature_search_query=_QUERY, image_query=_QUERY,
        open=_PAGE, click=_PAGE, find=_PAGE, screenshot=_PAGE,
    ),
    settings=Schema("filters"),
    traces=Schema("metadata", items=_ITEM),
)  # fmt: skip
REQUEST.add_fields(session=REQUEST, response=REQUEST)
GLOBAL_FIELDS = Schema(
    tools=_TOOL,
    prompt=_check_prompt,
    network_policy=_NETWORK_POLICY,
    image_url=check_download,
    file_url=check_download,
    audio_url=check_download,
    # Gemini serves this API too, with its own options in `extra_body`.
    cached_content=check_cached_content,
)


def check_search_request(validator: Validator, value: Any) -> None:
    """Check a request to Codex's `alpha/search`."""
    validator.validate_value(value, REQUEST)
    openai_search.check_settings(validator, value)


def create_error(text: str, status: int) -> object:
    """The outer `type` and `status` make it a valid WebSocket error event too."""
    error_type = "invalid_request_error" if status < 500 else "server_error"
    error = {"type": error_type, "message": text, "param": None, "code": None}
    return {"type": "error", "status": status, "error": error}
