"""How the panel's relay client handles valid and invalid responses."""

import asyncio
import json

import pytest

from clide.services.portal.panel import relay_client
from clide.services.portal.panel.relay_client import RelayClientError


def build_response(body, status=200):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    return b"HTTP/1.1 %d X\r\nContent-Length: %d\r\n\r\n%s" % (status, len(body), body)


def fetch_from_fake_relay(directory, response, fetch=relay_client.fetch_channels, *arguments):
    """If `response` is None, the server never responds."""
    request_paths = []

    async def handle_connection(reader, writer):
        request_paths.append((await reader.readuntil(b"\r\n\r\n")).split()[1].decode())
        writer.write(response or b"")
        if response is None:
            await reader.read()
        writer.close()

    async def main():
        async with await asyncio.start_unix_server(handle_connection, directory / "relay.sock"):
            return await fetch(directory / "relay.sock", *arguments)

    return asyncio.run(main()), request_paths


@pytest.mark.parametrize(
    ("response", "expected_message"),
    [
        (b"", "cannot be reached"),
        (None, "cannot be reached"),
        (b"canary\r\n\r\n", "cannot be reached"),
        (build_response({"channels": []})[:-1], "cannot be reached"),
        (build_response(b"canary", 503), "cannot be reached"),
        (build_response(b"canary", 401), "RELAY_TOKEN"),
        (build_response(b"canary", 302), "status 302"),
        (build_response({"channels": [{"name": ["canary"]}]}), "cannot be read"),
        (build_response(b'{"x":' + b"[" * 100_000), "cannot be read"),
        (
            build_response(b'{"channels":[]}' + b" " * relay_client.MAX_RESPONSE_BYTES),
            "cannot be read",
        ),
    ],
    ids=range(10),
)
def test_invalid_response_raises_error_without_relay_text(
    directory, monkeypatch, response, expected_message
):
    if response is None:
        monkeypatch.setattr(relay_client, "TIMEOUT_SECONDS", 0.05)
    with pytest.raises(RelayClientError, match=expected_message) as raised:
        fetch_from_fake_relay(directory, response)
    assert "canary" not in str(raised.value)


def test_fetch_channels_returns_only_latest_channels(directory):
    channel_list = [
        {"name": "n" * 999, "messages": n, "last_sender": "a", "last_timestamp": f"{n:04}"}
        for n in range(300)
    ]
    (channels, count), _ = fetch_from_fake_relay(
        directory, build_response({"channels": channel_list})
    )
    assert (len(channels), count, channels[0].messages) == (
        relay_client.MAX_CHANNEL_COUNT,
        300,
        299,
    )
    assert len(channels[0].name) == relay_client.MAX_NAME_LENGTH


def test_fetch_messages_escapes_name_and_truncates_text(directory):
    common_fields = {"sender": "a", "timestamp": "t"}
    sent = [
        {"seq": 1, "content": "x" * 2005, **common_fields},
        {"seq": 2, "message": {"k": 1}, **common_fields},
    ]
    messages, request_paths = fetch_from_fake_relay(
        directory, build_response({"messages": sent}), relay_client.fetch_messages, "a/../b?\r\n"
    )
    assert request_paths == ["/api/relay/channels/a%2F..%2Fb%3F%0D%0A/messages?latest=10"]
    assert [(m.text[:7], m.more) for m in messages] == [('{"k":1}', 0), ("xxxxxxx", 5)]


def test_idle_stream_is_replaced_while_still_subscribed(directory, monkeypatch):
    monkeypatch.setattr(relay_client, "STREAM_IDLE_TIMEOUT_SECONDS", 0.05)
    socket = directory / "relay.sock"

    async def handle_connection(reader, writer):
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await reader.read()
        writer.close()

    async def main():
        changed = asyncio.Event()
        async with (
            await asyncio.start_unix_server(handle_connection, socket),
            relay_client.subscribe_to_changes(socket, changed) as first,
        ):
            await asyncio.wait_for(changed.wait(), 5)
            async with relay_client.subscribe_to_changes(socket, asyncio.Event()) as second:
                assert first.has_ended
                assert second is not first

    asyncio.run(main())
