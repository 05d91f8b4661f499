import asyncio
import sqlite3
import time
from contextlib import closing
from dataclasses import replace

import pytest

from clide.lib.relay import limits, retention
from clide.lib.relay.callers import CallerRegistry
from clide.lib.relay.core import RelayCore
from clide.lib.relay.database import Database
from clide.lib.relay.errors import RelayError
from clide.lib.relay.requests import (
    AckRequest,
    ChannelRequest,
    ReceiveRequest,
    SendRequest,
    WaitRequest,
)
from clide.lib.relay.retention import RetentionPolicy
from clide.util.errors import StorageError


@pytest.fixture
def path(tmp_path):
    return tmp_path / "relay.db"


@pytest.fixture
def run_with_core(path):
    async def main(run_scenario):
        core = RelayCore(path, RetentionPolicy(0, 0))
        async with core.run():
            return await run_scenario(
                core, CallerRegistry(path.parent, path, needs_token=False).identify_caller("")
            )

    return lambda run_scenario: asyncio.run(main(run_scenario))


def test_purge_deletes_expired_messages_in_batches_and_retains_keys(
    run_with_core, path, monkeypatch
):
    monkeypatch.setattr(retention, "BATCH_SIZE", 2)

    async def run_scenario(core, caller):
        with monkeypatch.context() as patch:
            patch.setattr(time, "time", lambda: 1000.0)
            for n in range(5):
                await core.send_message(
                    caller, SendRequest(channel="a", content="old", idempotency_key=str(n))
                )
        await core.send_message(caller, SendRequest(channel="a", content="new"))
        with closing(Database(path)) as database:
            await retention.purge_expired_data(database, RetentionPolicy(60, 60))
        assert (
            await core.send_message(
                caller, SendRequest(channel="a", content="old", idempotency_key="0")
            )
        )["warning"]
        return await core.receive_messages(caller, ReceiveRequest(channel="a", since_id="0"))

    assert [message["seq"] for message in run_with_core(run_scenario)["messages"]] == [6]
    with closing(sqlite3.connect(path)) as db:
        assert db.execute(
            "SELECT seq FROM messages UNION ALL SELECT seq FROM audit"
        ).fetchall() == [(6,), (6,)]


@pytest.mark.parametrize("limit_name", ["MAX_STORED_BYTES_PER_TOKEN", "MAX_DATABASE_BYTES"])
def test_storage_quota_rejects_sends_until_channel_is_cleared(
    run_with_core, path, monkeypatch, limit_name
):
    monkeypatch.setattr(limits, limit_name, 590_000)

    def build_large_request(key):
        return SendRequest(channel="a", content="x" * 100_000, idempotency_key=str(key))

    async def run_scenario(core, caller):
        for n in range(5):
            await core.send_message(caller, build_large_request(n))
        with pytest.raises(RelayError, match="nothing was sent") as raised:
            await core.send_message(caller, build_large_request(5))
        assert raised.value.code == "full"
        assert (await core.send_message(caller, build_large_request(0)))["deduplicated"]
        assert (await core.get_status(caller, None))["messages"] == 5
        if limit_name != "MAX_DATABASE_BYTES":
            await core.send_message(
                replace(caller, owner="other"), SendRequest(channel="a", content="x" * 100_000)
            )
        await core.clear_channel(caller, ChannelRequest(channel="a"))
        with closing(Database(path)) as database:
            await retention.purge_expired_data(database, RetentionPolicy(0, 0))
        assert not (await core.send_message(caller, build_large_request(5)))["deduplicated"]

    run_with_core(run_scenario)
    assert path.stat().st_size < 250_000


def test_key_expires_a_week_after_message_deletion(run_with_core, path, monkeypatch):
    sends = [
        SendRequest(channel=name, content="x", idempotency_key="k") for name in ("kept", "cleared")
    ]
    start_time = time.time()

    async def run_scenario(core, caller):
        for send in sends:
            await core.send_message(caller, send)
        await core.clear_channel(caller, ChannelRequest(channel="cleared"))
        for days, expected in (0, [True, True]), (6, [True, True]), (8, [True, False]):
            monkeypatch.setattr(time, "time", lambda days=days: start_time + days * 86400)
            with closing(Database(path)) as database:
                await retention.purge_expired_data(database, RetentionPolicy(0, 0))
            assert [
                (await core.send_message(caller, send))["deduplicated"] for send in sends
            ] == expected

    run_with_core(run_scenario)


def test_channels_cursors_and_waits_are_bounded(run_with_core, monkeypatch):
    for kind in "channels", "cursors", "waits":
        monkeypatch.setitem(limits.MAX_COUNTS_PER_TOKEN, kind, 1)

    async def run_scenario(core, caller):
        receipt = await core.send_message(caller, SendRequest(channel="a", content="x"))
        await core.acknowledge_message(caller, AckRequest(channel="a", message_id=receipt["id"]))
        wait_task = asyncio.create_task(core.wait_for_messages(caller, WaitRequest(channel="b")))
        await asyncio.sleep(0)
        for excess in (
            core.send_message(caller, SendRequest(channel="b", content="x")),
            core.acknowledge_message(
                caller, AckRequest(channel="a", consumer_id="2", message_id=receipt["id"])
            ),
            core.wait_for_messages(caller, WaitRequest(channel="b")),
        ):
            with pytest.raises(RelayError, match="This token has"):
                await excess
        await core.clear_channel(caller, ChannelRequest(channel="a"))
        receipt = await core.send_message(caller, SendRequest(channel="b", content="x"))
        assert (
            await core.acknowledge_message(
                caller, AckRequest(channel="b", message_id=receipt["id"])
            )
        )["advanced"]
        assert (await wait_task)["next_cursor"] == receipt["id"]

    run_with_core(run_scenario)


def test_wait_loop_receives_concurrent_sends_once_in_order(run_with_core):
    async def run_scenario(core, caller):
        send_tasks = asyncio.gather(
            *(core.send_message(caller, SendRequest(channel="a", content="x")) for _ in range(60))
        )
        seqs, cursor = [], ""
        while len(seqs) < 60:
            page = await core.wait_for_messages(caller, WaitRequest(channel="a", since_id=cursor))
            seqs += [message["seq"] for message in page["messages"]]
            cursor = page["next_cursor"]
        await send_tasks
        return seqs

    assert run_with_core(run_scenario) == list(range(1, 61))


def test_database_mode_is_600_and_wider_mode_logs_warning(path, caplog):
    Database(path).close()
    assert (path.stat().st_mode & 0o777, caplog.text) == (0o600, "")
    path.chmod(0o644)
    Database(path).close()
    assert "chmod 600" in caplog.text


def test_newer_or_corrupt_database_is_rejected_unmodified(path):
    Database(path).close()
    with closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA user_version = 2")
    with pytest.raises(StorageError, match="newer"):
        Database(path)
    path.write_text("nonsense" * 100)
    with pytest.raises(StorageError, match="Restore it"):
        Database(path)
    assert path.read_text() == "nonsense" * 100


def test_pending_events_are_dropped_after_revocation(run_with_core):
    async def run_scenario(core, caller):
        is_valid = [True]
        events = core.stream_events(replace(caller, is_valid=lambda: is_valid[0]))
        assert await anext(events) == []
        await core.send_message(caller, SendRequest(channel="a", content="x"))
        is_valid[0] = False
        await anext(events)

    with pytest.raises(RelayError, match="revoked"):
        run_with_core(run_scenario)


def test_rejection_records_are_rate_limited(run_with_core, path):
    async def run_scenario(core, _):
        for _ in range(50):
            await core.record_rejection("address:198.51.100.7", None, "no token")

    run_with_core(run_scenario)
    with closing(sqlite3.connect(path)) as db:
        assert db.execute("SELECT count(*) FROM audit").fetchone() == (20,)
