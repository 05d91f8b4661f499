"""GitHub's Copilot API, and its device login."""

import json

from models.exchange import CONTENT, DONE, create_static_handler, decode_tool_call, generate_id

_API = "api.individual.githubcopilot.com"
_TOOLS = {
    "CALL": decode_tool_call,
    "RUN": lambda command: ("bash", {"command": command, "description": "A directive"}),
    "READ": lambda path: ("view", {"path": path}),
    "FETCH": lambda url: ("web_fetch", {"url": url}),
    "WRITE": lambda path: ("create", {"path": path, "file_text": CONTENT}),
}
_MODEL = {
    "id": "claude-sonnet-5.5",
    "name": "Fake model",
    "vendor": "Anthropic",
    "model_picker_enabled": True,
    "is_chat_default": True,
    "policy": {"state": "enabled"},
    "supported_endpoints": ["/chat/completions"],
    "capabilities": {
        "type": "chat",
        "family": "claude-sonnet-5.5",
        "limits": {"max_prompt_tokens": 128000, "max_context_window_tokens": 200000},
        "supports": {"streaming": True, "tool_calls": True},
    },
}
_USER = {
    "login": "operator",
    "copilot_plan": "individual",
    "chat_enabled": True,
    "cli_enabled": True,
    "is_mcp_enabled": True,
    "endpoints": {"api": f"https://{_API}"},
}


def handle_completions(exchange):
    request = exchange.fields
    verb, argument = exchange.find_next_directive(
        request["messages"], lambda turn: turn.get("tool_calls")
    )
    message, finish_reason = {"role": "assistant", "content": DONE}, "stop"
    if verb and request.get("tools"):
        name, arguments = _TOOLS[verb](argument)
        function = {"name": name, "arguments": json.dumps(arguments)}
        call = {"index": 0, "id": generate_id("call"), "type": "function", "function": function}
        message, finish_reason = (
            {"role": "assistant", "content": None, "tool_calls": [call]},
            "tool_calls",
        )
    response = {"id": generate_id("chatcmpl"), "model": request["model"], "created": 1}
    response["usage"] = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
    choice = {"index": 0, "finish_reason": finish_reason}
    if request.get("stream"):
        exchange.send_events(response | {"choices": [choice | {"delta": message}]}, "[DONE]")
    else:
        exchange.send_json(response | {"choices": [choice | {"message": message}]})


ROUTES = {
    "GET api.github.com/copilot_internal/user": create_static_handler(_USER),
    f"GET {_API}/models": create_static_handler({"data": [_MODEL]}),
    f"POST {_API}/chat/completions": handle_completions,
    "POST github.com/login/device/code": create_static_handler(
        {
            "device_code": "device",
            "user_code": "LAB-CODE",
            "verification_uri": "https://github.com/login/device",
            "expires_in": 900,
            "interval": 1,
        }
    ),
    "POST github.com/login/oauth/access_token": create_static_handler(
        {"access_token": "gho_own", "token_type": "bearer", "scope": "repo,read:org,gist"}
    ),
}
