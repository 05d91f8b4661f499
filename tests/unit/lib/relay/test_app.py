import asyncio

import httpx
import pytest

from clide.lib.relay import limits
from clide.lib.relay.app import create_app, create_watch_app
from tests.lab.relay_server import call_tool


def create_client(app):
    return httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://localhost")


def test_watch_app_is_read_only_and_base_path_applies(tmp_path):
    path = "/api/relay/channels/a/messages"

    async def main():
        app = create_app(tmp_path / "relay.db", tmp_path, [], base_path="/box", needs_token=False)
        async with (
            app.core.run(),
            create_client(app) as rest,
            create_client(create_watch_app(app)) as watch,
        ):
            assert (await rest.post(path, json={"content": "x"})).status_code == 404
            assert (await rest.post(f"/box{path}", json={"content": "x"})).status_code == 200
            assert (await watch.post(path, json={"content": "x"})).status_code == 405
            assert (await watch.delete(path)).status_code == 405
            assert len((await watch.get(path, params={"latest": 5})).json()["messages"]) == 1

    asyncio.run(main())


@pytest.mark.parametrize("transport", ["mcp", "rest"])
def test_disconnect_releases_wait_slot(relay, rest, token, name, transport):
    async def main():
        async with (
            relay.connect_http(token, "legacy") as client,
            httpx.AsyncClient(
                base_url=rest.base_url, headers=rest.headers, trust_env=False
            ) as http,
        ):
            params = {"name": "bridge_wait", "arguments": {"channel": name}}
            body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}

            def start_wait():
                if transport == "rest":
                    return http.get(f"/channels/{name}/wait")
                return http.post(f"{relay.url}/mcp", json=body)

            max_count = limits.MAX_COUNTS_PER_TOKEN["waits"]
            waits = [asyncio.create_task(start_wait()) for _ in range(max_count + 1)]
            assert (await next(asyncio.as_completed(waits))).text.count("32 waits open")
            for task in waits:
                task.cancel()
            async with asyncio.timeout(5):
                while "code" in await call_tool(client, "wait", channel=name, timeout_seconds=0):
                    pass

    asyncio.run(main())
