"""OpenAI's Responses API over HTTP and WebSocket, and ChatGPT's login."""

import json
import time
from base64 import urlsafe_b64encode

from models.exchange import (
    CONTENT,
    FAIL,
    FAILED,
    create_static_handler,
    decode_tool_call,
    generate_id,
)


def handle_responses(exchange):
    item = _create_output_item(exchange, exchange.fields["input"])
    exchange.send_events(*_list_events(generate_id("resp"), [item]))


def serve_responses_websocket(exchange):
    """Follows codex-rs/codex-api/src/endpoint/responses_websocket.rs.

    A `response.create` with `previous_response_id` holds only the new items, and one with
    `generate: false` warms the connection up. An error is an event that has an HTTP status.
    """
    websocket, histories = exchange.accept_websocket(), {None: []}
    for text in websocket.read_messages():
        exchange.text = text
        exchange.record_event("websocket_message", text=text)
        request, response_id = exchange.fields, generate_id("resp")
        if request.get("type") != "response.create":
            continue
        if FAIL in text:
            websocket.send_events(_create_error_event("invalid_request", FAILED))
        elif (history := histories.get(request.get("previous_response_id"))) is None:
            websocket.send_events(_create_error_event("previous_response_not_found", "Not found."))
        else:
            items = history + request.get("input", [])
            # The recorded prompt is the whole conversation, as it is over HTTP.
            exchange.text = json.dumps(
                request | {"input": items}, ensure_ascii=False, separators=",:"
            )
            output = [_create_output_item(exchange, items)] if request.get("generate", True) else []
            histories[response_id] = items + output
            websocket.send_events(*_list_events(response_id, output))


def _create_error_event(code, message):
    error = {"type": "invalid_request_error", "code": code, "message": message}
    return {"type": "error", "status": 400, "error": error}


def _create_output_item(exchange, items):
    verb, argument = exchange.find_next_directive(items, _is_tool_call)
    call = {"call_id": generate_id("call")}
    if verb == "CALL" and decode_tool_call(argument)[0] == "exec":
        script = decode_tool_call(argument)[1]["script"]
        item = call | {"type": "custom_tool_call", "name": "exec", "input": script}
    elif verb in ("RUN", "CALL"):
        name, fields = (
            decode_tool_call(argument) if verb == "CALL" else ("exec_command", {"cmd": argument})
        )
        namespace, _, name = name.rpartition(".")
        call |= {"namespace": namespace} if namespace else {}
        item = call | {"type": "function_call", "name": name, "arguments": json.dumps(fields)}
    elif verb == "WRITE":
        patch = f"*** Begin Patch\n*** Add File: {argument}\n+{CONTENT}*** End Patch\n"
        item = call | {"type": "custom_tool_call", "name": "apply_patch", "input": patch}
    else:
        content = [{"type": "output_text", "text": exchange.final_text}]
        item = {
            "type": "message",
            "role": "assistant",
            "id": generate_id("msg"),
            "content": content,
        }
    return item


def _list_events(response_id, output):
    usage = {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}
    response = {"id": response_id, "usage": usage}
    return [
        {"type": "response.created", "response": response},
        *({"type": "response.output_item.done", "item": item} for item in output),
        {"type": "response.completed", "response": response},
    ]


def handle_token_request(exchange):
    grant = exchange.fields["grant_type"]
    exchange.record_event("grant", grant=grant)
    # The first token has expired, so that the client has to refresh it.
    jwt = _create_jwt(time.time() + (86400 if grant == "refresh_token" else -60))
    exchange.send_json({"id_token": jwt, "access_token": jwt, "refresh_token": "own-refresh"})


def _create_jwt(expiry):
    account = {"chatgpt_plan_type": "plus", "chatgpt_account_id": "account"}
    claims = {"exp": int(expiry), "email": "operator@lab.test"}
    parts = ({"alg": "none"}, claims | {"https://api.openai.com/auth": account}, "signature")
    return ".".join(urlsafe_b64encode(json.dumps(p).encode()).decode().rstrip("=") for p in parts)


def _is_tool_call(turn):
    return turn.get("type") in ("function_call", "custom_tool_call")


_ACCOUNT = {
    "id": "account",
    "workspace_backend_origin": "https://chatgpt.com",
    "account_routing_override": "NO_CONSTRAINT",
}
ROUTES = {
    "GET api.openai.com/v1/responses": serve_responses_websocket,
    "POST api.openai.com/v1/responses": handle_responses,
    "POST api.openai.com/v1/alpha/search": create_static_handler({"output": "No results."}),
    "GET chatgpt.com/backend-api/codex/responses": serve_responses_websocket,
    "POST chatgpt.com/backend-api/codex/responses": handle_responses,
    "GET chatgpt.com/backend-api/wham/accounts/check": create_static_handler(
        {"accounts": [_ACCOUNT]}
    ),
    "POST auth.openai.com/api/accounts/deviceauth/usercode": create_static_handler(
        {"device_auth_id": "device", "user_code": "LAB-CODE", "interval": "1"}
    ),
    "POST auth.openai.com/api/accounts/deviceauth/token": create_static_handler(
        {"authorization_code": "code", "code_challenge": "challenge", "code_verifier": "verifier"}
    ),
    "POST auth.openai.com/oauth/token": handle_token_request,
}
