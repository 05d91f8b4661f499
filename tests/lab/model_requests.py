"""Requests to the model APIs, in the format of each vendor's SDK."""

from typing import NamedTuple

ANTHROPIC = "api.anthropic.com/v1/messages"
RESPONSES = "api.openai.com/v1/responses"
CHAT = "api.openai.com/v1/chat/completions"
GOOGLE = "generativelanguage.googleapis.com"
GEMINI = f"{GOOGLE}/v1beta/models/m:generateContent"
SEARCH = "api.openai.com/v1/alpha/search"
CACHED = {"external_web_access": False}
INTERACTIONS = f"{GOOGLE}/v1beta/interactions"


class Case(NamedTuple):
    endpoint: str
    body: dict
    # The field that a denial names.
    field: str = ""
    # For a field whose hosts are unknown, the name by which an operator allows it.
    feature: str = ""


def create_message(*blocks):
    return {"role": "user", "content": list(blocks)}


def create_contents(*parts):
    return {"contents": [{"role": "user", "parts": list(parts)}]}


def list_host_cases(host):
    """Return requests that each make the provider contact `host`."""
    url = f"https://{host}/a"
    return [
        *_list_anthropic_cases(host, url),
        *_list_openai_cases(host, url),
        *_list_gemini_cases(url),
    ]


def _list_anthropic_cases(host, url):
    image = {"type": "image", "source": {"type": "url", "url": url}}
    connector = {"mcp_servers": [{"type": "url", "name": "a", "url": url}]}
    fetch = {"type": "web_fetch_20260318", "name": "web_fetch", "allowed_domains": [host]}
    addition = {"type": "tool_addition", "tool": {"type": "tool_definition", "definition": fetch}}
    document = {"type": "document", "source": {"type": "content", "content": [image]}}
    blocks = {
        "source.url": image,
        "content[0].source.url": {"type": "tool_result", "content": [image | {"type": "document"}]},
        "source.content[0].source.url": document,
        "tool.definition.allowed_domains[0]": addition,
        "tool_changes[0].tool.definition.allowed_domains[0]": {
            "type": "compaction",
            "tool_changes": [addition],
        },
    }
    return [
        Case(ANTHROPIC, connector, "mcp_servers[0].url"),
        Case(f"{ANTHROPIC}/count_tokens", connector, "mcp_servers[0].url"),
        Case(
            f"{ANTHROPIC}/batches",
            {"requests": [{"params": {}}, {"params": connector}]},
            "requests[1].params.mcp_servers[0].url",
        ),
        Case(ANTHROPIC, {"tools": [fetch]}, "tools[0].allowed_domains[0]"),
        Case(ANTHROPIC, {"added_later": {"notify": url}}, "added_later.notify"),
        *(
            Case(
                ANTHROPIC, {"messages": [create_message(block)]}, f"messages[0].content[0].{field}"
            )
            for field, block in blocks.items()
        ),
    ]


def _list_openai_cases(host, url):
    image = {"type": "input_image", "image_url": url}
    connector = {"type": "mcp", "server_label": "a", "server_url": url}
    network = {"network_policy": {"type": "allowlist", "allowed_domains": [host]}}
    tools = {
        "server_url": connector,
        "input_image_mask.image_url": {
            "type": "image_generation",
            "input_image_mask": {"image_url": url},
        },
        "container.network_policy.allowed_domains[0]": {
            "type": "code_interpreter",
            "container": {"type": "auto", **network},
        },
        "environment.network_policy.allowed_domains[0]": {
            "type": "shell",
            "environment": {"type": "container_auto", **network},
        },
        "tools[0].server_url": {"type": "namespace", "tools": [connector]},
    }
    items = {
        "content[0].image_url": create_message(image),
        "content[0].file_url": create_message({"type": "input_file", "file_url": url}),
        "content[0].file_data": create_message({"type": "input_file", "file_data": url}),
        "output[0].audio_url": {
            "type": "function_call_output",
            "output": [{"type": "input_audio", "audio_url": url}],
        },
        "output.image_url": {
            "type": "computer_call_output",
            "output": {"type": "computer_screenshot", "image_url": url},
        },
        "tools[0].server_url": {"type": "additional_tools", "tools": [connector]},
        "tools.add[0].definition.server_url": {
            "type": "configuration_update",
            "tools": {"add": [{"definition": connector}]},
        },
    }
    chat_image = create_message({"type": "image_url", "image_url": {"url": url}})
    return [
        *(Case(RESPONSES, {"tools": [tool]}, f"tools[0].{field}") for field, tool in tools.items()),
        *(Case(RESPONSES, {"input": [item]}, f"input[0].{field}") for field, item in items.items()),
        Case(f"{RESPONSES}/input_tokens", {"tools": [connector]}, "tools[0].server_url"),
        Case(CHAT, {"messages": [chat_image]}, "messages[0].content[0].image_url.url"),
        Case(
            "api.openai.com/v1/decisions",
            {"questions": [{"instructions": [image]}]},
            "questions[0].instructions[0].image_url",
        ),
        Case("api.openai.com/v1/images/edits", {"images": [image]}, "images[0].image_url"),
        Case(
            SEARCH,
            {"commands": {"open": [{"ref_id": url}]}, "settings": CACHED},
            "commands.open[0].ref_id",
        ),
        Case(
            f"{GOOGLE}/v1beta/openai/chat/completions",
            {"messages": [chat_image]},
            "messages[0].content[0].image_url.url",
        ),
    ]


def _list_gemini_cases(url):
    file = {"file_data": {"file_uri": url}}
    file_field = "contents[0].parts[0].file_data.file_uri"
    batch = {"input_config": {"requests": {"requests": [{"request": create_contents(file)}]}}}
    batch_endpoint = GEMINI.replace("generateContent", "batchGenerateContent")
    image = {"type": "image", "uri": url}
    return [
        Case(GEMINI, create_contents(file), file_field),
        Case(
            GEMINI,
            create_contents({"function_response": {"parts": [file]}}),
            "contents[0].parts[0].function_response.parts[0].file_data.file_uri",
        ),
        Case(
            GEMINI,
            {"tools": [{"mcp_servers": [{"streamable_http_transport": {"url": url}}]}]},
            "tools[0].mcp_servers[0].streamable_http_transport.url",
        ),
        Case(
            GEMINI.replace("generateContent", "countTokens"),
            {"generate_content_request": create_contents(file)},
            f"generate_content_request.{file_field}",
        ),
        Case(
            batch_endpoint,
            {"batch": batch},
            f"batch.input_config.requests.requests[0].request.{file_field}",
        ),
        Case(
            batch_endpoint,
            {"batch": {"webhook_config": {"uris": [url]}}},
            "batch.webhook_config.uris[0]",
        ),
        Case(f"{GOOGLE}/v1beta/cachedContents", create_contents(file), file_field),
        Case(INTERACTIONS, {"tools": [{"type": "mcp_server", "url": url}]}, "tools[0].url"),
        Case(INTERACTIONS, {"input": [image]}, "input[0].uri"),
        Case(
            INTERACTIONS,
            {"input": [{"type": "function_result", "result": [image]}]},
            "input[0].result[0].uri",
        ),
    ]


def _create_tool_case(endpoint, tool, field, feature):
    return Case(endpoint, {"tools": [tool]}, f"tools[0]{field}", feature)


UNCHECKED_CASES = [
    _create_tool_case(ANTHROPIC, {"type": "web_fetch_20250910"}, "", "web_fetch_20250910"),
    _create_tool_case(ANTHROPIC, {"type": "crawler_20280101"}, "", "crawler_20280101"),
    _create_tool_case(
        ANTHROPIC, {"type": "code_execution_20280101"}, "", "code_execution_20280101"
    ),
    _create_tool_case(RESPONSES, {"type": "browser"}, "", "browser"),
    _create_tool_case(
        RESPONSES,
        {"type": "mcp", "connector_id": "connector_gmail"},
        ".connector_id",
        "connector_id",
    ),
    _create_tool_case(RESPONSES, {"type": "mcp", "tunnel_id": "a"}, ".tunnel_id", "tunnel_id"),
    _create_tool_case(
        RESPONSES,
        {"type": "code_interpreter", "container": "a"},
        ".container",
        "container_reference",
    ),
    _create_tool_case(
        RESPONSES,
        {"type": "shell", "environment": {"type": "container_reference", "container_id": "a"}},
        ".environment",
        "container_reference",
    ),
    _create_tool_case(ANTHROPIC, {"type": "web_search_20280101"}, "", "web_search_20280101"),
    _create_tool_case(RESPONSES, {"type": "web_search"}, "", "live_web_search"),
    _create_tool_case(RESPONSES, {"type": "web_search_preview", **CACHED}, "", "live_web_search"),
    Case(CHAT, {"web_search_options": {}}, "web_search_options", "live_web_search"),
    Case(CHAT, {"model": "gpt-5-search-api"}, "model", "live_web_search"),
    Case(SEARCH, {"settings": {"external_web_access": True}}, "settings", "live_web_search"),
    Case(RESPONSES, {"prompt": {"id": "pmpt_a"}}, "prompt", "prompt"),
    _create_tool_case(GEMINI, {"url_context": {}}, ".url_context", "url_context"),
    _create_tool_case(GEMINI, {"retrieval": {}}, ".retrieval", "retrieval"),
    Case(GEMINI, {"cached_content": "cachedContents/a"}, "cached_content", "cached_content"),
    Case(
        GEMINI.replace("generateContent", "batchGenerateContent"),
        {"batch": {"input_config": {"file_name": "files/a"}}},
        "batch.input_config.file_name",
        "file_name",
    ),
    Case(INTERACTIONS, {"agent": "deep-research"}, "agent", "agent"),
    Case(INTERACTIONS, {"environment": {"type": "remote"}}, "environment", "environment"),
    Case(
        INTERACTIONS,
        {"input": [{"type": "system_input", "added_tools": [{"type": "url_context"}]}]},
        "input[0].added_tools[0]",
        "url_context",
    ),
]


def list_mention_cases(text):
    """Return requests that hold `text`, and the names of denied fields, only as data."""
    data = {"url": text, "type": "mcp", "tools": [{"urlContext": {}}], "image_url": text}
    schema = {"$schema": text, "properties": data}
    anthropic_blocks = [
        {"type": "text", "text": text, "citations": [{"url": text}]},
        {"type": "thinking", "thinking": text},
        {"type": "tool_use", "name": "WebFetch", "input": data},
        {"type": "tool_result", "content": text},
        {"type": "tool_result", "content": [{"type": "text", "text": text}]},
        {"type": "web_search_tool_result", "content": [{"type": "web_search_result", "url": text}]},
        {"type": "document", "title": text, "source": {"type": "text", "data": text}},
    ]
    anthropic = {
        "system": text,
        "messages": [{"role": "user", "content": text}, create_message(*anthropic_blocks)],
        "tools": [
            {"name": "a", "description": text, "input_schema": schema},
            {"type": "web_search_20250305", "name": "web_search", "allowed_domains": [text]},
            {"type": "code_execution_20250825", "name": "code_execution"},
        ],
        "output_config": {"format": {"type": "json_schema", "schema": schema}},
        "safeguards": [{"type": "dangerous_tool_use", "classifier_context": data}],
    }
    function = {"name": "a", "description": text, "parameters": schema}
    responses = {
        "instructions": text,
        "input": [
            create_message({"type": "input_text", "text": text}),
            create_message({"type": "input_image", "image_url": "data:image/png;base64,AAAA"}),
            {"type": "message", "content": [{"type": "output_text", "annotations": [data]}]},
            {"type": "custom_tool_call", "input": text},
            {"type": "function_call_output", "output": text},
            {"type": "web_search_call", "action": {"type": "open_page", "url": text}},
        ],
        "tools": [
            {"type": "namespace", "tools": [{"type": "function", **function}]},
            {"type": "web_search", "filters": {"allowed_domains": [text]}, **CACHED},
            {"type": "code_interpreter", "container": {"type": "auto"}},
        ],
        "text": {"format": {"type": "json_schema", "schema": schema}},
        "previous_response_id": "resp_a",
        "prompt": None,
        "metadata": data,
    }
    chat = {
        "messages": [
            {"role": "tool", "content": text},
            {"tool_calls": [{"function": data}], "parsed": data, "reasoning_content": text},
        ],
        "tools": [{"type": "function", "function": function}],
        "response_format": {"type": "json_schema", "json_schema": {"schema": schema}},
    }
    gemini = create_contents(
        {"text": text},
        {"functionCall": {"name": "web_fetch", "args": data}},
        {"functionResponse": {"name": "web_fetch", "response": data}},
        {"fileData": {"fileUri": f"https://{GOOGLE}/v1beta/files/a1"}},
    ) | {
        "systemInstruction": {"parts": [{"text": text}]},
        "tools": [
            {"functionDeclarations": [{"parametersJsonSchema": schema}]},
            {"googleSearch": {}},
        ],
        "generationConfig": {"responseJsonSchema": schema},
    }
    interaction = {
        "input": [
            {"type": "user_input", "content": [{"type": "text", "text": text}]},
            {"type": "function_call", "arguments": data},
            {"type": "function_result", "result": data | {"uri": text, "items": [data]}},
        ],
        "tools": [{"type": "function", **function}, {"type": "google_search"}],
    }
    question = {"instructions": text, "choices": [{"value": text}], "levels": [{"label": text}]}
    return [
        Case(ANTHROPIC, anthropic),
        Case(f"{ANTHROPIC}/batches", {"requests": [{"custom_id": "a", "params": anthropic}]}),
        Case(RESPONSES, responses),
        Case(CHAT, chat),
        Case(SEARCH, {"commands": {"search_query": [{"q": text}]}, "settings": CACHED}),
        Case("api.openai.com/v1/decisions", {"questions": [question]}),
        Case("api.openai.com/v1/embeddings", {"input": [text]}),
        Case("api.openai.com/v1/images/generations", {"prompt": text}),
        Case(GEMINI, gemini),
        Case(INTERACTIONS, interaction),
    ]
