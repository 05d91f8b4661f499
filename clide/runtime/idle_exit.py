"""Ends an on-demand asyncio service once it is idle."""

import asyncio
import os
from collections.abc import Callable
from typing import NoReturn

CHECK_INTERVAL_SECONDS = 10


async def exit_when_idle(is_idle: Callable[[], bool]) -> NoReturn:
    """Await this in the main task. Any other task counts as an active client."""
    while True:
        await asyncio.sleep(CHECK_INTERVAL_SECONDS)
        if len(asyncio.all_tasks()) == 1 and is_idle():
            # A normal exit would run the loop again, and could accept a client only to drop it.
            os._exit(0)
