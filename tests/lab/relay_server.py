"""A real `clide relay serve`, and the SDK's real client for it."""

import subprocess
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import httpx
import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from clide.host.cli.standalone_relay import StandaloneRelay
from clide.lib.relay.rights import Rights
from tests.paths import PROJECT

RELAY_COMMAND = [sys.executable, "-m", "clide.cli", "relay"]


def build_auth_headers(token):
    return {"authorization": f"Bearer {token}"} if token else {}


class RelayServer:
    def __init__(self, directory, *options):
        self.storage = StandaloneRelay(Path(directory))
        self.options = options
        self.port = 0

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()

    def start(self):
        serve = ["serve", "--data", self.storage.path, "--port", str(self.port), *self.options]
        self.process = subprocess.Popen(
            [*RELAY_COMMAND, *serve], stdout=subprocess.PIPE, cwd=PROJECT
        )
        self.url = self.process.stdout.readline().decode().strip().removesuffix("/mcp")
        self.port = int(self.url.rpartition(":")[2])
        return self

    def kill(self):
        self.process.kill()
        self.process.communicate()

    def create_token(self, name, **rights):
        return self.storage.add_token(name, Rights.from_patterns(**rights), 0)["token"]

    def create_rest_client(self, token="", verify=False):
        base = f"{self.url}/api/relay"
        return httpx.Client(
            base_url=base,
            headers=build_auth_headers(token),
            timeout=20,
            trust_env=False,
            verify=verify,
        )

    @asynccontextmanager
    async def connect_http(self, token="", mode="auto"):
        async with (
            httpx2.AsyncClient(
                headers=build_auth_headers(token), timeout=60, trust_env=False
            ) as http,
            Client(
                streamable_http_client(f"{self.url}/mcp", http_client=http), mode=mode
            ) as client,
        ):
            yield client

    def connect_stdio(self, token="", mode="auto"):
        command, *arguments = [*RELAY_COMMAND, "serve", "--stdio", "--data", str(self.storage.path)]
        program = StdioServerParameters(
            command=command, args=arguments, env={"RELAY_TOKEN": token}, cwd=PROJECT
        )
        return Client(program, mode=mode)


async def call_tool(client, tool, **arguments):
    return (await client.call_tool(f"bridge_{tool}", arguments)).structured_content
