"""The relay, as a real process on loopback, through the SDK's client and REST."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack, closing
from functools import partial
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

from anyio.from_thread import start_blocking_portal

from bench.comparison import Comparison
from clide.lib.relay import channels, messages, schema
from tests.lab.relay_server import RelayServer, call_tool

CALL_COUNT = 40
TEXT = "x" * 200

Operation = Callable[[], Awaitable[object]]


async def measure_latency(operation: Operation, settle: Operation | None = None) -> float:
    times = []
    for _ in range(CALL_COUNT):
        if settle:
            await settle()
        start_time = time.perf_counter()
        await operation()
        times.append(time.perf_counter() - start_time)
    return median(times) * 1000


async def measure_wakeup_latency(sender: Any, waiter: Any, settle: Operation) -> float:
    async def wait_for_message(cursor: str) -> float:
        assert (await call_tool(waiter, "wait", channel="wake", since_id=cursor))["messages"]
        return time.perf_counter()

    send = partial(call_tool, sender, "send", channel="wake", content=TEXT)
    sent, times = await send(), []
    for _ in range(CALL_COUNT):
        wait_task = asyncio.create_task(wait_for_message(sent["id"]))
        await settle()
        start_time = time.perf_counter()
        sent = await send()
        times.append(await wait_task - start_time)
    return median(times) * 1000


def fill_channel(relay: Any, rest: Any, count: int) -> Callable[[], str]:
    """Copy one real message `count` times, and return a generator of random cursors."""
    rest.post("/channels/full/messages", json={"content": TEXT}).raise_for_status()
    with closing(schema.open_connection(relay.storage.database, 10)) as db:
        channel = channels.get_channel(db, "full")
        db.execute(
            "WITH RECURSIVE n(i) AS (SELECT 2 UNION ALL SELECT i + 1 FROM n WHERE i < ?)"
            " INSERT INTO messages SELECT channel, i, time, json, 'copies'"
            " FROM n, (SELECT * FROM messages WHERE channel = ? LIMIT 1)",
            (count, channel.id),
        )
        db.execute("UPDATE channels SET last_seq = ? WHERE id = ?", (count, channel.id))
    generator = random.Random(0)
    return lambda: messages.build_message_id(channel.salt, generator.randrange(count - 20))


class RelayClients:
    def __init__(self, stack: ExitStack, portal: Any, message_count: int) -> None:
        relay = stack.enter_context(RelayServer(stack.enter_context(TemporaryDirectory())))
        self.rest = stack.enter_context(relay.create_rest_client(relay.create_token("rest")))
        self.generate_cursor = fill_channel(relay, self.rest, message_count)
        self.sender, self.waiter = (
            stack.enter_context(portal.wrap_async_context_manager(relay.connect_http(token)))
            for token in (relay.create_token("sender"), relay.create_token("waiter"))
        )

    async def receive_by_mcp(self) -> None:
        page = await call_tool(
            self.waiter, "receive", channel="full", since_id=self.generate_cursor()
        )
        assert len(page["messages"]) == 20

    async def send_by_mcp(self) -> None:
        assert (await call_tool(self.sender, "send", channel="sent", content=TEXT))["seq"]

    async def receive_by_rest(self) -> None:
        page = self.rest.get(
            "/channels/full/messages", params={"since_id": self.generate_cursor()}
        ).json()
        assert len(page["messages"]) == 20

    async def send_by_rest(self) -> None:
        assert self.rest.post("/channels/sent/messages", json={"content": TEXT}).json()["seq"]


def generate_comparisons() -> Iterator[Comparison]:
    with start_blocking_portal() as portal, ExitStack() as stack:
        small, large = RelayClients(stack, portal, 1000), RelayClients(stack, portal, 1_000_000)

        def create_measurement(operation: Operation) -> Callable[[], float]:
            return lambda: portal.call(measure_latency, operation)

        ping = partial(call_tool, small.sender, "ping")

        async def send_pings() -> None:
            for _ in range(4):
                await ping()

        # The wait needs time to arrive. An idle processor is slower, so the ping gets the same.
        settle_functions: dict[str, Operation] = {
            "busy": send_pings,
            "idle": partial(asyncio.sleep, 0.015),
        }
        for state, settle in settle_functions.items():
            measure_wakeup = partial(
                portal.call, measure_wakeup_latency, small.sender, small.waiter, settle
            )
            measure_ping = partial(portal.call, measure_latency, ping, settle)
            yield Comparison(
                f"Send to wake-up, {state}",
                "ms",
                {"clide": measure_wakeup, "`bridge_ping`": measure_ping},
            )
        for operation, measured_operation, baseline, baseline_operation in (
            (
                "Receive 20 of a million",
                large.receive_by_mcp,
                "of a thousand",
                small.receive_by_mcp,
            ),
            ("The same by REST", large.receive_by_rest, "of a thousand", small.receive_by_rest),
            ("Receive by REST", small.receive_by_rest, "by MCP", small.receive_by_mcp),
            ("Send by REST", small.send_by_rest, "by MCP", small.send_by_mcp),
        ):
            yield Comparison(
                operation,
                "ms",
                {
                    "clide": create_measurement(measured_operation),
                    baseline: create_measurement(baseline_operation),
                },
            )
