"""`clide-rpc`: the RPC client for any socket that the caller's uid may open.

With METHOD, it prints the result as JSON. Without, it copies stdin to the socket and the response
to stdout, and parses neither.
"""

import socket
import sys

from clide.ipc.pump import pump_stdio

_USAGE = "Usage: clide-rpc [--timeout=SECONDS] SOCKET [METHOD [PARAMS_AS_JSON_OBJECT]]"


def main() -> None:
    arguments, timeout_seconds = sys.argv[1:], None
    if arguments and (value := arguments[0].removeprefix("--timeout=")).isdecimal():
        arguments, timeout_seconds = arguments[1:], int(value)
    match arguments:
        case [path] if not path.startswith("-"):
            _pump_socket(path, timeout_seconds)
        case [path, method]:
            _print_result(path, method, "{}", timeout_seconds)
        case [path, method, params_json]:
            _print_result(path, method, params_json, timeout_seconds)
        case _:
            sys.exit(_USAGE)


def _pump_socket(path: str, timeout_seconds: int | None) -> None:
    connection = socket.socket(socket.AF_UNIX)
    connection.settimeout(timeout_seconds)
    try:
        connection.connect(path)
    except OSError as error:
        sys.exit(f"Cannot connect to {path}: {error.strerror or error}")
    pump_stdio(connection)


def _print_result(path: str, method: str, params_json: str, timeout_seconds: int | None) -> None:
    import json

    from clide.ipc import client
    from clide.ipc.protocol import Request
    from clide.util.errors import ClideError

    try:
        params = json.loads(params_json)
    except (ValueError, RecursionError):
        params = None
    if not isinstance(params, dict):
        sys.exit(_USAGE)
    try:
        request: Request[object] = Request(method, params)
        print(json.dumps(client.send_request(path, request, timeout_seconds=timeout_seconds)))
    except ClideError as error:
        sys.exit(str(error))
