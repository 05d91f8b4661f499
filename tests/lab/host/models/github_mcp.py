"""GitHub's remote MCP server, which is stateless, with one read tool."""

_TOOL = {
    "name": "get_file_contents",
    "description": "Return a file",
    "inputSchema": {"type": "object", "properties": {"path": {"type": "string"}}},
    "annotations": {"readOnlyHint": True},
}
_RESULTS = {
    "initialize": {
        "protocolVersion": "2025-06-18",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "github-mcp-server", "version": "1"},
    },
    "tools/list": {"tools": [_TOOL]},
    "tools/call": {"content": [{"type": "text", "text": "read through MCP"}]},
}


def handle_message(exchange):
    message = exchange.fields
    if "id" not in message:
        exchange.send_json({}, 202)
    elif result := _RESULTS.get(message["method"]):
        exchange.send_json({"jsonrpc": "2.0", "id": message["id"], "result": result})
    else:
        error = {"code": -32601, "message": "Method not found"}
        exchange.send_json({"jsonrpc": "2.0", "id": message["id"], "error": error})


ROUTES = {"POST api.individual.githubcopilot.com/mcp": handle_message}
