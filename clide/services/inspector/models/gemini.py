"""Google's Gemini API with its Interactions and Live APIs, and Code Assist, which wraps it."""

import re
from typing import Any

from clide.services.inspector.models.schema import (
    TEXT,
    UNKNOWN,
    Schema,
    Validator,
    check_download,
    check_url,
    create_opt_in_check,
)

_MEDIA_TYPES = ("image", "video", "audio", "document")
_UPLOADED_FILE = re.compile(r"files/[a-z0-9-]+")


def _check_file_uri(validator: Validator, value: Any) -> None:
    if not (isinstance(value, str) and _UPLOADED_FILE.fullmatch(value)):
        check_download(validator, value)


def _check_function_result(validator: Validator, value: Any) -> None:
    """`value` is any JSON, in which only a media block's `uri` is fetched."""
    if isinstance(value, dict):
        if value.get("type") in _MEDIA_TYPES:
            validator.validate_value(value, _STEP)
        elif "items" in value:
            validator.validate_value(value["items"], _check_function_result)


# It has no list of domains, and the model can compose a URL that the prompt does not contain.
_check_url_context = create_opt_in_check("url_context", "fetches any URL that the model chooses")
_check_stored_agent = create_opt_in_check("agent", "refers to an agent, which can have any tool")
check_cached_content = create_opt_in_check(
    "cached_content", "refers to a stored cache, which can hold any tool"
)
_FUNCTION_DATA = "name description short_description parameters"
_TOOL = Schema(is_closed=True).add_variants(
    {
        # generateContent names a tool by its key.
        None: Schema(
            is_closed=True,
            function_declarations=Schema(
                f"{_FUNCTION_DATA} parameters_json_schema response response_json_schema"
            ),
            google_search=Schema("exclude_domains"),
            google_search_retrieval=UNKNOWN,
            google_maps=UNKNOWN,
            file_search=UNKNOWN,
            code_execution=UNKNOWN,
            computer_use=Schema("environment"),
            mcp_servers=UNKNOWN,
            url_context=_check_url_context,
        ),
        # The Interactions API names it by its type.
        "function tool_search google_search google_maps file_search code_execution computer_use"
        " mcp_server": Schema(
            f"{_FUNCTION_DATA} defer_loading execution search_types enable_widget latitude"
            " longitude file_search_store_names metadata_filter top_k environment allowed_tools"
            " excluded_predefined_functions disabled_safety_policies"
            " enable_prompt_injection_detection",
            is_closed=True,
            url=check_url,
            headers=UNKNOWN,
        ),
    }
)
# A Live `contextUpdate` wraps its list of tools.
_TOOL.variants[None].add_fields(tools=_TOOL)

_FUNCTION_RESPONSE = Schema("id name response")
_PART = Schema(
    "text thought thought_signature function_call tool_call tool_response executable_code"
    " code_execution_result part_metadata",
    function_response=_FUNCTION_RESPONSE,
)
_CONTENT = Schema("role", allows_text=True, parts=_PART)

# A step or a content block of the Interactions API.
_STEP = Schema("text annotations arguments", allows_text=True, uri=_check_file_uri)
_STEP.add_fields(content=_STEP, summary=_STEP)
_STEP.add_variants(
    {
        "function_result mcp_server_tool_result": Schema(result=_check_function_result),
        "url_context_result google_search_result google_maps_result code_execution_result"
        " tool_search_result": Schema("result"),
        "system_input": Schema("removed_tools", content=_STEP),
    }
)

REQUEST = Schema(
    "labels metadata",
    contents=_CONTENT,
    content=_CONTENT,
    turns=_CONTENT,
    system_instruction=_CONTENT,
    generation_config=Schema("response_schema response_json_schema stop_sequences tool_choice"),
    tool_response=Schema(function_responses=_FUNCTION_RESPONSE),
    input=_STEP,
    response_format=Schema("schema properties items"),
    text=TEXT,
    prompt=TEXT,
    title=TEXT,
    agent=_check_stored_agent,
    agent_config=_check_stored_agent,
    environment=create_opt_in_check("environment", "is a hosted machine with a network"),
)
# Token counts, batches, Code Assist and Live messages each wrap the same fields.
_WRAPPERS = (
    "request requests generate_content_request batch instances"
    " setup client_content realtime_input context_update"
)
REQUEST.add_fields(
    **dict.fromkeys(_WRAPPERS.split(), REQUEST),
    input_config=Schema(
        requests=REQUEST, file_name=create_opt_in_check("file_name", "refers to a file of requests")
    ),
)
GLOBAL_FIELDS = Schema(
    tools=_TOOL,
    added_tools=_TOOL,
    file_uri=_check_file_uri,
    url_context=_check_url_context,
    cached_content=check_cached_content,
)


def create_error(text: str, status: int) -> object:
    status_name = "INVALID_ARGUMENT" if status < 500 else "UNAVAILABLE"
    return {"error": {"code": status, "message": text, "status": status_name}}
