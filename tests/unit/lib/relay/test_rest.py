import json
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest

from clide.host.verify.waiting import wait_until
from clide.lib.relay import limits
from clide.lib.relay.rights import Rights


def send_message(rest, channel, content="x", **fields):
    return rest.post(f"/channels/{channel}/messages", json={"content": content, **fields})


def read_messages(rest, channel, **query):
    return rest.get(f"/channels/{channel}/messages", params=query).json()


def acknowledge_message(rest, channel, sent):
    body = {"consumer_id": "c", "message_id": sent["id"]}
    return rest.post(f"/channels/{channel}/ack", json=body).json()


def get_seqs(page):
    return [message["seq"] for message in page["messages"]]


def test_cursors_move_forward_and_belong_to_the_token(relay, rest, name):
    sent = [send_message(rest, name, idempotency_key=str(n)).json() for n in range(3)]
    assert acknowledge_message(rest, name, sent[1])["advanced"]
    assert acknowledge_message(rest, name, sent[0])["seq"] == 2
    with relay.create_rest_client(relay.create_token(f"{name}2")) as other:
        assert get_seqs(read_messages(other, name, consumer_id="c")) == [1, 2, 3]
        acknowledge_message(other, name, sent[2])
    assert get_seqs(read_messages(rest, name, consumer_id="c")) == [3]
    assert get_seqs(read_messages(rest, name, latest=2)) == [2, 3]
    relay.storage.revoke_token(name)
    with relay.create_rest_client(relay.create_token(name)) as same_name_client:
        assert get_seqs(read_messages(same_name_client, name, consumer_id="c")) == [1, 2, 3]
        assert send_message(same_name_client, name, idempotency_key="0").json()["seq"] == 4


def test_unknown_cursor_returns_warning_and_no_messages(rest, name):
    last, foreign = send_message(rest, name).json(), send_message(rest, f"{name}b").json()
    for cursor in foreign["id"], "1", "nonsense", "9" * 200:
        page = read_messages(rest, name, since_id=cursor)
        assert (page["messages"], page["next_cursor"]) == ([], last["id"])
        assert "not an id" in page["warning"]
    assert acknowledge_message(rest, name, foreign)["code"] == "not_found"


def test_clear_preserves_seq_and_idempotency_keys(rest, name):
    first = send_message(rest, name, idempotency_key="k").json()
    send_message(rest, name)
    assert rest.delete(f"/channels/{name}/messages").json()["cleared"] == 2
    retry = send_message(rest, name, idempotency_key="k").json()
    assert (retry["id"], retry["deduplicated"]) == (first["id"], True)
    assert "cleared" in retry["warning"]
    assert send_message(rest, name).json()["seq"] == 3
    page = read_messages(rest, name, since_id=first["id"])
    assert get_seqs(page) == [3]
    assert page["warning"].startswith("1 messages")


def test_envelope_round_trips_and_dedupe_key_deduplicates(rest, name):
    envelope = {
        "schema_version": 1,
        "type": "review",
        "content": {"n": [1.5, None, 10**30]},
        "recipient": "someone-else",
        "dedupe_key": "d",
        "artifacts": [{"uri": "git:abc"}],
    }
    assert send_message(rest, name, None, message=envelope).json()["seq"] == 1
    assert send_message(rest, name, None, message=envelope, idempotency_key="k").json()[
        "deduplicated"
    ]
    assert send_message(rest, name, None, message=envelope | {"type": "x"}).status_code == 409
    assert [message["message"] for message in read_messages(rest, name)["messages"]] == [envelope]


def test_rights_restrict_reads_writes_listings_and_events(relay, rest, name):
    with relay.create_rest_client(
        relay.create_token(f"{name}2", read=[f"{name}:*"], write=[name])
    ) as other:
        with other.stream("GET", "/events") as stream:
            assert send_message(other, name).status_code == 200
            send_message(rest, f"{name}:a")
            send_message(rest, f"{name}:b")
            rest.delete(f"/channels/{name}:b/messages")
            data = (json.loads(line[5:]) for line in stream.iter_lines() if line[:5] == "data:")
            events = [next(data) for _ in range(3)]
            assert [(event["type"], event["channel"][-1]) for event in events] == [
                ("send", "a"),
                ("send", "b"),
                ("clear", "b"),
            ]
            assert send_message(other, f"{name}:a").status_code == 403
            assert read_messages(other, name)["code"] == "forbidden"
            assert acknowledge_message(other, name, {"id": "1"})["code"] == "forbidden"
            assert other.get(f"/channels/{name}/wait").status_code == 403
            assert other.delete(f"/channels/{name}:a/messages").status_code == 403
            assert [row["name"] for row in other.get("/status").json()["channels"]] == [f"{name}:a"]
            relay.storage.revoke_token(f"{name}2")
            assert list(data) == []
        assert other.get("/channels").status_code == 401
    rejections = [
        row for row in relay.storage.read_audit_log(50)["records"] if row["actor"] == f"{name}2"
    ]
    assert rejections[-1]["detail"] == "no right to clear"


def test_event_stream_ends_when_token_expires(relay, rest, name):
    token_info = relay.storage.add_token(f"{name}2", Rights.from_patterns(), 3)
    with (
        relay.create_rest_client(token_info["token"]) as other,
        other.stream("GET", "/events") as stream,
    ):
        assert stream.status_code == 200
        wait_until(lambda: time.time() > token_info["expires"])
        send_message(rest, name)
        assert not any(line[:5] == "data:" for line in stream.iter_lines())


@pytest.mark.parametrize(
    "body",
    [
        b"", b"[]", b"{}", b"\xff", b'{"content": "\xff"}', b'{"content": 1}',
        b'{"content": "\\ud800"}', b"[" * 100_000, b'"' + b'\\"' * 100_000 + b"[" * 99,
        b'{"content": "x", "sender": "a\\nb"}', b'{"content": "x", "contents": 1}',
        b'{"content": "x", "channel": "other"}', b'{"message": {"type": "t", "content": 1e999}}',
        b'{"content": "x", "message": {"type": "t", "content": 1}}',
        b'{"message": {"schema_version": 2, "type": "t", "content": 1}}',
    ],
    ids=lambda body: repr(body[:30]),
)  # fmt: skip
def test_invalid_body_returns_400_and_stores_nothing(rest, name, body):
    headers = {"content-type": "application/json"}
    response = rest.post(f"/channels/{name}/messages", content=body, headers=headers)
    assert response.status_code == 400
    assert response.json()["error"].isprintable()
    assert get_seqs(read_messages(rest, name)) == []


def test_oversized_chunked_body_returns_413(relay, rest, name):
    for url in f"/channels/{name}/messages", f"{relay.url}/mcp":
        chunks = iter([b" " * 65536] * 14)
        response = rest.post(url, content=chunks, headers={"content-type": "application/json"})
        assert response.status_code == 413


def test_page_byte_limit_skips_no_messages(rest, name):
    for _ in range(3):
        send_message(rest, name, "x" * 100_000)
    page = read_messages(rest, name, since_id="0")
    assert (get_seqs(page), page["has_more"]) == ([1, 2], True)
    assert get_seqs(read_messages(rest, name, since_id=page["next_cursor"])) == [3]
    assert read_messages(rest, name, limit=501)["code"] == "invalid"


def test_streams_are_bounded(rest):
    with ExitStack() as stack:
        count = limits.MAX_COUNTS_PER_TOKEN["streams"]
        streams = [stack.enter_context(rest.stream("GET", "/events")) for _ in range(count + 1)]
        assert [stream.status_code for stream in streams] == [200] * count + [429]


def test_write_contention_returns_503_without_blocking_reads(relay, rest, name):
    with closing(sqlite3.connect(relay.storage.database)) as db, ThreadPoolExecutor() as pool:
        db.execute("BEGIN IMMEDIATE")
        blocked = pool.submit(send_message, rest, name)
        assert get_seqs(read_messages(rest, name)) == []
        assert not blocked.done()
        response = blocked.result()
    assert (response.status_code, response.headers["retry-after"]) == (503, "1")
    assert response.json()["retryable"]
    assert send_message(rest, name).json()["seq"] == 1


def test_status_needs_no_token_and_token_in_url_is_rejected(relay, token):
    with relay.create_rest_client() as anonymous_client:
        assert anonymous_client.get(f"{relay.url}/status").json() == {"status": "ok"}
        assert anonymous_client.get("/channels", params={"token": token}).status_code == 400
        assert anonymous_client.post(f"{relay.url}/mcp", json={}).status_code == 401
