"""tree-sitter's bash parser with a deadline."""

import re
import time
from collections.abc import Iterator
from importlib.machinery import PathFinder
from typing import Any

from tree_sitter import Language, Node, Parser

from clide.lib.guard.context import create_complexity_denial

_CHUNK_BYTES = 4096
# Memory use for an unterminated pipeline is quadratic in its length.
_MAX_PIPELINE_STAGE_COUNT = 2000
_SUBSTITUTION_TYPES = ("command_substitution", "process_substitution")


def _load_bash_language() -> Language:
    """Bypass the package's __init__, whose importlib.resources import doubles the hook's time."""
    package: Any = PathFinder.find_spec("tree_sitter_bash")
    spec: Any = PathFinder.find_spec(f"{package.name}._binding", package.submodule_search_locations)
    binding = spec.loader.create_module(spec)
    spec.loader.exec_module(binding)
    return Language(binding.language())


_BASH_LANGUAGE = _load_bash_language()


def parse_script(source: bytes, deadline: float) -> Node:
    def read_chunk(offset: int, _point: object) -> bytes:
        return source[offset : offset + _CHUNK_BYTES] if time.monotonic() < deadline else b""

    if source.count(b"|") > _MAX_PIPELINE_STAGE_COUNT:
        lines = re.sub(rb"(\|)[\s&]++(?!\|)|\\\n", rb"\1", source).splitlines()
        if any(line.count(b"|") > _MAX_PIPELINE_STAGE_COUNT for line in lines):
            raise create_complexity_denial()
    tree = Parser(_BASH_LANGUAGE).parse(read_chunk)
    if time.monotonic() >= deadline:
        raise create_complexity_denial()
    return tree.root_node


def iter_substitutions(node: Node) -> Iterator[Node]:
    """Yield the outermost substitutions under `node` in source order."""
    stack = [node]
    while stack:
        if (current := stack.pop()).type in _SUBSTITUTION_TYPES:
            yield current
        else:
            stack += reversed(current.named_children)
