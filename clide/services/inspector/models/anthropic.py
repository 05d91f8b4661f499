"""Anthropic's Messages API, its token counts and its batches."""

from clide.services.inspector.models.schema import (
    TEXT,
    Schema,
    check_download,
    require_allowed_domains,
)

_TOOL_DATA = "name description input_schema input_examples defer_loading cache_control"
_TOOL = Schema(is_closed=True).add_variants(
    {
        None: Schema(_TOOL_DATA),
        # The client runs these.
        "custom bash_* text_editor_* memory_* computer_* computer_toolset_20260801"
        " browser_toolset_20260801": Schema(_TOOL_DATA),
        # The provider runs these with no network. A later version might have one.
        "code_execution_20250522 code_execution_20250825 code_execution_20260120"
        " code_execution_20260521 advisor_20260301 wait_20261101 tool_search_tool_bm25"
        " tool_search_tool_bm25_* tool_search_tool_regex tool_search_tool_regex_*": Schema(),
        # These versions take a query and cannot open a URL.
        "web_search_20250305 web_search_20260209 web_search_20260318": Schema(
            "allowed_domains blocked_domains"
        ),
        "web_fetch_20250910 web_fetch_20260209 web_fetch_20260309 web_fetch_20260318": Schema(
            "blocked_domains url_sources", check_variant=require_allowed_domains
        ),
        # Its server is in `mcp_servers`.
        "mcp_toolset": Schema("tools configs"),
        "tool_reference mcp_tool_reference mcp_toolset_reference": Schema(),
    }
)
_TOOL.add_variants({"tool_definition": Schema(definition=_TOOL)})

_BLOCK = Schema(allows_text=True)
_SOURCE = Schema("data media_type", url=check_download, content=_BLOCK)
_BLOCK.add_fields(content=_BLOCK)
_BLOCK.add_variants(
    {
        "text": Schema("text citations cache_control"),
        "thinking redacted_thinking": Schema("thinking signature data"),
        "image document": Schema("title context cache_control", source=_SOURCE),
        "tool_use server_tool_use mcp_tool_use": Schema("id name input caller cache_control"),
        "tool_result mcp_tool_result": Schema("tool_use_id is_error cache_control", content=_BLOCK),
        # Earlier results, whose URLs are only citations.
        "search_result web_search_result web_fetch_result": Schema(
            "source title url encrypted_content", content=_BLOCK
        ),
        "browser_state": Schema("tabs state_changes"),
        "advisor_result code_execution_result encrypted_code_execution_result"
        " bash_code_execution_result text_editor_code_execution_str_replace_result": Schema(
            "text stdout stderr lines"
        ),
        "mcp_tool_listing": Schema("tools"),
        "tool_removal": Schema("tool"),
    }
)
_OUTPUT_FORMAT = Schema("schema")

REQUEST = Schema(
    # In auto mode, Claude Code describes the project and its remotes in `safeguards`.
    "stop_sequences metadata safeguards",
    messages=Schema("role", content=_BLOCK),
    system=_BLOCK,
    output_format=_OUTPUT_FORMAT,
    output_config=Schema(format=_OUTPUT_FORMAT),
)
REQUEST.add_fields(requests=Schema("custom_id", params=REQUEST), fallbacks=REQUEST)
GLOBAL_FIELDS = Schema(tools=_TOOL, tool=_TOOL, instructions=TEXT)


def create_error(text: str, status: int) -> object:
    error_type = "invalid_request_error" if status < 500 else "api_error"
    return {"type": "error", "error": {"type": error_type, "message": text}}
