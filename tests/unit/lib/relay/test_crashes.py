import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.lab.relay_server import RelayServer

SENDER_COUNT = 6


@pytest.mark.parametrize("kill_count", [1, 20])
@pytest.mark.slow
def test_sigkill_neither_loses_nor_duplicates_acknowledged_messages(tmp_path, kill_count):
    acknowledged, progress, stop_event = {}, threading.Semaphore(0), threading.Event()

    def send_until_stopped(name, token):
        with relay.create_rest_client(token) as rest:
            number = 0
            while not stop_event.is_set():
                body = {"content": f"{name} {number}", "idempotency_key": str(number)}
                while True:
                    try:
                        receipt = rest.post("/channels/a/messages", json=body).json()
                        break
                    except httpx.TransportError:
                        time.sleep(0.05)
                acknowledged[receipt["id"]] = body["content"]
                progress.release()
                number += 1
        return number

    rng = random.Random(0)
    with RelayServer(tmp_path) as relay, ThreadPoolExecutor(SENDER_COUNT) as pool:
        senders = [
            pool.submit(send_until_stopped, n, relay.create_token(f"s{n}"))
            for n in range(SENDER_COUNT)
        ]
        try:
            for _ in range(kill_count):
                target_count = len(acknowledged) + rng.randrange(20, 80)
                while len(acknowledged) < target_count:
                    assert progress.acquire(timeout=30)
                time.sleep(rng.random() / 100)
                relay.kill()
                relay.start()
        finally:
            stop_event.set()
        counts = [sender.result() for sender in senders]
        stored, page = [], {"next_cursor": "0", "has_more": True}
        with relay.create_rest_client(relay.create_token("reader")) as rest:
            while page["has_more"]:
                query = {"since_id": page["next_cursor"], "limit": 500}
                page = rest.get("/channels/a/messages", params=query).json()
                stored += page["messages"]
        assert len(list(tmp_path.glob("relay.bells/[!.]*"))) == 1
    assert {message["id"]: message["content"] for message in stored} == acknowledged
    assert [message["seq"] for message in stored] == list(range(1, sum(counts) + 1))
    for n, count in enumerate(counts):
        contents = [message["content"] for message in stored if message["sender"] == f"s{n}"]
        assert contents == [f"{n} {number}" for number in range(count)]
