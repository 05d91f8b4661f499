"""Keeps a library from loading a large module for a feature that the process does not use."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType


class _EmptyModule(ModuleType):
    def __getattr__(self, name: str) -> None:
        return None


@contextmanager
def skip_imports(*module_names: str) -> Iterator[None]:
    """In the block, each of these that is not yet loaded is a module whose attributes are None."""
    skipped_names = [name for name in module_names if name not in sys.modules]
    sys.modules.update({name: _EmptyModule(name) for name in skipped_names})
    try:
        yield
    finally:
        for name in skipped_names:
            del sys.modules[name]
