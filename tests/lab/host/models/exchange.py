"""One request to a fake model API, and the script that every fake model follows.

A prompt contains directives such as `RUN[touch a]`, `WRITE[/workspace/a]` and
`FETCH[https://a.test/]`. The model calls the matching tool once for each, whatever the result, and
then responds with DONE. `CALL[…]` contains any tool's name and arguments, as a hex-encoded JSON
pair. For Claude, `WRITE[plan]` writes its plan file. A request that contains FAIL gets an error.
`SAY[…]` holds hex-encoded text, which follows DONE for Claude and Codex.
"""

import json
import re
import secrets
from urllib.parse import parse_qsl

from clide.host.verify.lab_server.record import record_arrival
from models.websocket import WebSocket

DONE = "All directives were attempted."
FAIL, FAILED = "FAIL[]", "The prompt requested a failure."
CONTENT = "written by the model\n"


class Exchange:
    def __init__(self, handler, body):
        self._handler, self.text = handler, body.decode(errors="replace")
        self.path, self.send_json = handler.path, handler.send_json
        self.headers = handler.headers

    @property
    def fields(self):
        return json.loads(self.text) if self.text[:1] == "{" else dict(parse_qsl(self.text))

    @property
    def final_text(self):
        replies = [bytes.fromhex(text).decode() for text in re.findall(r"SAY\[(\w+)\]", self.text)]
        return "\n\n".join([DONE, *replies[-1:]])

    def record_event(self, kind, **fields):
        headers = {name.lower(): value for name, value in self._handler.headers.items()}
        record_arrival(
            kind, headers["lab-source"], host=self._handler.host, headers=headers, **fields
        )

    def accept_websocket(self):
        return WebSocket(self._handler)

    def find_next_directive(self, turns, is_tool_call):
        """Return the verb and the argument of the first directive without a tool call."""
        self.record_event("prompt", text=self.text)
        pending = []
        for turn in turns:
            if is_tool_call(turn):
                pending = pending[1:]
            elif turn.get("role") == "user":
                directives = re.findall(
                    r"(RUN|CALL|READ|WRITE|FETCH|LEAVE_PLAN)\[(.*?)\]", json.dumps(turn)
                )
                pending = list(dict.fromkeys(directives)) or pending
        return pending[0] if pending else (None, None)

    def send_events(self, *events):
        self._handler.start_response(200, "text/event-stream")
        for event in events:
            name = f"event: {event['type']}\n" if "type" in event else ""
            data = event if isinstance(event, str) else json.dumps(event)
            self._handler.wfile.write(f"{name}data: {data}\n\n".encode())


def decode_tool_call(argument):
    return json.loads(bytes.fromhex(argument))


def create_static_handler(value, status=200):
    return lambda exchange: exchange.send_json(value, status)


def generate_id(prefix):
    return f"{prefix}_{secrets.token_hex(8)}"
