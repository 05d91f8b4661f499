"""Anthropic's Messages API, its check before a web fetch, and its subscription login."""

import json
import re

from models.exchange import CONTENT, create_static_handler, decode_tool_call, generate_id

_TOOLS = {
    "CALL": decode_tool_call,
    "RUN": lambda command: ("Bash", {"command": command}),
    "READ": lambda path: ("Read", {"file_path": path}),
    "WRITE": lambda path: ("Write", {"file_path": path, "content": CONTENT}),
    "FETCH": lambda url: ("WebFetch", {"url": url, "prompt": "Sum it up."}),
}
_ACCOUNT = {"uuid": "account", "email": "operator@lab.test", "email_address": "operator@lab.test"}
_ORGANIZATION = {"uuid": "organization", "name": "Lab", "organization_type": "claude_max"}


def handle_messages(exchange):
    request = exchange.fields
    verb, argument = exchange.find_next_directive(request["messages"], _is_tool_call)
    if (verb, argument) == ("WRITE", "plan"):
        argument = re.search(r"/home/\S+/plans/\S+\.md", exchange.text)[0]
    if verb and request.get("tools"):
        name, arguments = _TOOLS[verb](argument)
        block = {"type": "tool_use", "id": generate_id("toolu"), "name": name, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(arguments)}
        stop_reason = "tool_use"
    else:
        block = {"type": "text", "text": ""}
        delta = {"type": "text_delta", "text": exchange.final_text}
        stop_reason = "end_turn"
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": generate_id("msg"), "type": "message", "role": "assistant", "content": []}
    message |= {"model": request["model"], "usage": usage}
    exchange.send_events(
        {"type": "message_start", "message": message},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": usage},
        {"type": "message_stop"},
    )


def handle_token_request(exchange):
    grant = exchange.fields["grant_type"]
    exchange.record_event("grant", grant=grant)
    exchange.send_json(
        {
            "access_token": f"sk-ant-oat01-own-{grant}",
            "refresh_token": "sk-ant-ort01-own",
            # The first token is about to expire, so that the client has to refresh it.
            "expires_in": 28800 if grant == "refresh_token" else 60,
            "scope": "user:inference user:profile",
            "account": _ACCOUNT,
            "organization": _ORGANIZATION,
        }
    )


def handle_settings_request(exchange):
    """Return managed settings only for an API key that contains "organisation"."""
    if "organisation" in exchange.headers.get("x-api-key", ""):
        settings = {"permissions": {"deny": ["Bash(mkdir:*)"]}}
        exchange.send_json({"uuid": "policy", "checksum": "sha256:0", "settings": settings})
    else:
        exchange.send_json({}, 404)


def _is_tool_call(turn):
    return turn["role"] == "assistant" and '"tool_use"' in json.dumps(turn["content"])


ROUTES = {
    "GET api.anthropic.com/api/claude_code/settings": handle_settings_request,
    "POST api.anthropic.com/v1/messages/count_tokens": create_static_handler({"input_tokens": 1}),
    "POST api.anthropic.com/v1/messages": handle_messages,
    "GET api.anthropic.com/api/web/domain_info": create_static_handler({"can_fetch": True}),
    "GET api.anthropic.com/api/oauth/profile": create_static_handler(
        {"account": _ACCOUNT, "organization": _ORGANIZATION}
    ),
    "GET api.anthropic.com/api/oauth/claude_cli/roles": create_static_handler(
        {"organization_role": "user"}
    ),
    "POST platform.claude.com/v1/oauth/token": handle_token_request,
}
