"""Defers Ctrl-C until a step has ended, so that no resource is left partly created or removed."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from clide.util import signals

_SIGNALS = signals.get_available_signals("SIGINT", "SIGTERM", "SIGHUP")


@contextmanager
def defer_signals() -> Iterator[Callable[[], None]]:
    """Yield a function that exits if a signal has been received."""
    received_signals: list[int] = []

    def exit_if_signalled() -> None:
        if received_signals:
            raise SystemExit(128 + received_signals[0])

    previous_handlers = [
        signal.signal(signal_number, lambda number, _: received_signals.append(number))
        for signal_number in _SIGNALS
    ]
    try:
        yield exit_if_signalled
    finally:
        for signal_number, handler in zip(_SIGNALS, previous_handlers, strict=True):
            signal.signal(signal_number, handler)
    exit_if_signalled()
