"""Runs an adapter with its real library against a fake server, on a loop in another thread."""

import asyncio
import queue
import threading
from importlib import import_module

import pytest
from aiohttp import web

from tests.lab.chat import FakeChatClient


class AdapterHarness:
    def __init__(self, loop, directory):
        self._loop, self._socket, self._events = loop, directory / "fake-chat.sock", queue.Queue()
        self._runner = self._run_future = None

    def run_coroutine(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(20)

    def start_server(self, name):
        """Start the fake server for platform `name`, and return its URL."""

        async def start_sites():
            application = import_module(f"tests.lab.host.chats.{name}").create_application()
            self._runner = web.AppRunner(application, shutdown_timeout=0.01)
            await self._runner.setup()
            await web.TCPSite(self._runner, "127.0.0.1", 0).start()
            await web.UnixSite(self._runner, self._socket).start()

        self.run_coroutine(start_sites())
        self.chat = FakeChatClient(self._socket)
        return f"http://127.0.0.1:{self._runner.addresses[0][1]}"

    def start_adapter(self, platform, on_event=None):
        """Return the future of `platform.run`."""
        self.platform = platform
        run = platform.run(on_event or self._events.put)
        self._run_future = asyncio.run_coroutine_threadsafe(run, self._loop)
        return self._run_future

    def get_event(self):
        return self._events.get(timeout=5)

    async def close(self):
        if self._run_future:
            self._run_future.cancel()
            await asyncio.sleep(0.02)
            await self.platform.aclose()
        if self._runner:
            await self._runner.cleanup()
        remaining_tasks = asyncio.all_tasks() - {asyncio.current_task()}
        for task in remaining_tasks:
            task.cancel()
        await asyncio.gather(*remaining_tasks, return_exceptions=True)


@pytest.fixture
def harness(tmp_path_factory):
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    adapter_harness = AdapterHarness(loop, tmp_path_factory.mktemp("chat"))
    try:
        yield adapter_harness
        adapter_harness.run_coroutine(adapter_harness.close())
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
