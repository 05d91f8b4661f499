"""A client of the relay that a box serves through Caddy."""

import json
import secrets
from contextlib import contextmanager

import httpx


class RelayClient:
    def __init__(self, box, *rights):
        self.name = f"agent-{secrets.token_hex(3)}"
        result = box.run("clide-control", "relay-token", "add", self.name, "0", *rights or "***")
        self.token = json.loads(result.stdout)["token"]
        self._url, self._headers = box.url, {"Authorization": f"Bearer {self.token}"}

    def send_request(self, method, path, **options):
        options = {"headers": self._headers, "verify": False, "timeout": 30} | options
        return httpx.request(method, self._url + path, **options)

    def send_message(self, channel, content):
        path = f"api/relay/channels/{channel}/messages"
        return self.send_request("POST", path, json={"content": content}).raise_for_status().json()

    def clear_channel(self, channel):
        self.send_request("DELETE", f"api/relay/channels/{channel}/messages").raise_for_status()

    def list_message_texts(self, channel):
        response = self.send_request("GET", f"api/relay/channels/{channel}/messages?latest=20")
        return [message["content"] for message in response.raise_for_status().json()["messages"]]

    def call_tool(self, tool, **arguments):
        call = {"name": tool, "arguments": arguments}
        body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}
        headers = self._headers | {"Accept": "application/json, text/event-stream"}
        return self.send_request("POST", "mcp", json=body, headers=headers).raise_for_status().text

    @contextmanager
    def stream_events(self):
        url = f"{self._url}api/relay/events"
        with httpx.stream("GET", url, headers=self._headers, verify=False, timeout=10) as stream:
            yield stream.raise_for_status().iter_lines()


def generate_channel_name():
    return f"c{secrets.token_hex(4)}"
