"""Signals by name, since Windows has few of them."""

import signal


def get_available_signals(*names: str) -> tuple[signal.Signals, ...]:
    return tuple(getattr(signal, name) for name in names if hasattr(signal, name))
