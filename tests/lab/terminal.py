"""A terminal client that uses the portal's WebSocket protocol, as the page does."""

import json
import re
import secrets
from contextlib import contextmanager

import httpx
from websockets.sync import client


def log_in(box, trust=False):
    """Return the headers of a browser that has logged in."""
    transport = httpx.HTTPTransport(verify=trust, retries=5)
    with httpx.Client(transport=transport, auth=(box.user, box.password)) as browser:
        response = browser.get(box.url).raise_for_status()
    return {"Cookie": response.headers["Set-Cookie"].partition(";")[0]}


@contextmanager
def open_terminal(url, headers, trust=None):
    origin = re.match(r"https?://[^/]+", url)[0]
    with client.connect(
        f"ws{url.removeprefix('http')}ws",
        subprotocols=["tty"],
        additional_headers={"Origin": origin} | headers,
        ssl=trust,
        proxy=None,
    ) as websocket:
        yield Terminal(websocket)


class Terminal:
    def __init__(self, websocket):
        self._websocket, self.screen = websocket, ""
        websocket.send(json.dumps({"columns": 200, "rows": 50}))

    def wait_for_text(self, pattern):
        while not (match := re.search(pattern, self.screen)):
            message = self._websocket.recv(timeout=15)
            if message[:1] == b"0":
                self.screen += message[1:].decode(errors="replace")
        return match

    def discard_until(self, text):
        """Wait for `text` without retaining output, so that any amount may precede it."""
        expected, buffer = text.encode(), b""
        while expected not in buffer:
            buffer = buffer[-len(expected) :] + self._websocket.recv(timeout=60)[1:]

    def type_text(self, text):
        self._websocket.send(f"0{text}".encode())

    def run(self, command):
        """Return the one line that a command prints."""
        marker = secrets.token_hex(4)
        self.wait_for_text(r"\$")
        self.type_text(f'echo "{marker}"=$({command})="{marker}"\r')
        return self.wait_for_text(f"{marker}=(.*?)={marker}")[1]
