"""Fake servers for the chat platforms. Each module's `create_application()` returns an aiohttp app.

In the lab they serve the platforms' real host names, behind nginx. A test controls one through the
socket /lab/NAME.sock.
"""

import asyncio
import os
import pkgutil
from importlib import import_module

from aiohttp import web

PORTS = {"discord": 8002, "slack": 8003, "telegram": 8004}


def serve_forever():
    asyncio.run(_run_servers())


async def _run_servers():
    for name in PORTS.keys() & {module.name for module in pkgutil.iter_modules(__path__)}:
        runner = web.AppRunner(import_module(f"{__name__}.{name}").create_application())
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", PORTS[name]).start()
        await web.UnixSite(runner, f"/lab/{name}.sock").start()
        os.chmod(f"/lab/{name}.sock", 0o666)
    await asyncio.Event().wait()
