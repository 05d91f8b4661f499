"""Keeps the cycle collector from traversing imported modules, which are never garbage."""

import atexit
import gc
from collections.abc import Iterator
from contextlib import contextmanager

_ALLOCATIONS_PER_COLLECTION = 100_000


def defer_collection() -> None:
    """For a command: collect rarely, and not at exit. This saves up to a quarter of its time."""
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    atexit.register(gc.freeze)


@contextmanager
def pause_collection() -> Iterator[None]:
    """For a service's imports: no collection runs in the block, or later visits what it created."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
