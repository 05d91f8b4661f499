"""A stdio MCP server with no tools. It writes its environment to the file in its argument."""

import json
import os
import sys
from pathlib import Path

with Path(sys.argv[1]).open("a") as record:
    print(json.dumps(dict(os.environ)), file=record)
for request in map(json.loads, sys.stdin):
    if request.get("method") == "initialize":
        server_info = {"capabilities": {"tools": {}}, "serverInfo": {"name": "lab", "version": "1"}}
        response = {
            "result": server_info | {"protocolVersion": request["params"]["protocolVersion"]}
        }
    elif request.get("method") == "tools/list":
        response = {"result": {"tools": []}}
    else:
        response = {"error": {"code": -32601, "message": "No such method"}}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **response}), flush=True)
