"""Google's Gemini API."""

import json

from models.exchange import CONTENT, DONE, decode_tool_call

_TOOLS = {
    "CALL": lambda call: dict(zip(("name", "args"), decode_tool_call(call), strict=True)),
    "RUN": lambda command: {"name": "run_shell_command", "args": {"command": command}},
    "READ": lambda path: {"name": "read_file", "args": {"file_path": path}},
    "WRITE": lambda path: {"name": "write_file", "args": {"file_path": path, "content": CONTENT}},
    "FETCH": lambda url: {"name": "web_fetch", "args": {"url": url}},
    "LEAVE_PLAN": lambda file: {"name": "exit_plan_mode", "args": {"plan_filename": file}},
}
# The CLI requests this score from a small model before it selects the main model.
_ROUTING = {"complexity_reasoning": "Simple.", "complexity_score": 1}
_USAGE = {"promptTokenCount": 1, "candidatesTokenCount": 1, "totalTokenCount": 2}


def handle_generate_content(exchange):
    if ":countTokens" in exchange.path:
        exchange.send_json({"totalTokens": 1})
    elif ":streamGenerateContent" in exchange.path:
        verb, argument = exchange.find_next_directive(exchange.fields["contents"], _is_tool_call)
        part = {"functionCall": _TOOLS[verb](argument)} if verb else {"text": DONE}
        exchange.send_events(_create_response(part) | {"usageMetadata": _USAGE})
    else:
        exchange.send_json(_create_response({"text": json.dumps(_ROUTING)}))


def _create_response(part):
    return {"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}


def _is_tool_call(turn):
    return any("functionCall" in part for part in turn["parts"])


def serve_live_websocket(exchange):
    websocket = exchange.accept_websocket()
    for text in websocket.read_messages():
        exchange.record_event("websocket_message", text=text)
        websocket.send_events({"setupComplete": {}})


ROUTES = {
    "POST generativelanguage.googleapis.com/v1beta/models/": handle_generate_content,
    "GET generativelanguage.googleapis.com/ws/": serve_live_websocket,
}
