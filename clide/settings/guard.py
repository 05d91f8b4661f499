"""Parsers for the guard's settings. None means no limit."""

import re
from collections.abc import Callable
from difflib import get_close_matches

from clide.catalog.agents import load_agents
from clide.lib.guard.rules import TOOL_CATEGORIES
from clide.settings import fields
from clide.util.errors import quote_text

Limit = tuple[str, ...] | None
_MAX_ITEM_COUNT = 200
_CATEGORIES = (*dict.fromkeys(filter(None, TOOL_CATEGORIES.values())), "relay")
_PATH = r"[A-Za-z0-9_./@+-]{1,256}"

_parse_server = fields.make_pattern_parser(
    rf"[A-Za-z0-9_][A-Za-z0-9_-]{{0,63}}(=({_PATH}|https?://[A-Za-z0-9_./:@+~%-]{{1,256}}))?",
    "Write a server's name, NAME=COMMAND or NAME=URL, as in docs=npx.",
)
_parse_plugin_source = fields.make_pattern_parser(
    rf"[A-Za-z0-9][A-Za-z0-9-]{{0,38}}/[A-Za-z0-9_.-]{{1,100}}|(?!.*/\.\.?(/|$))/{_PATH}(?<!/)",
    "Write a GitHub repository as owner/name, or a directory's full path with no final slash.",
)


def _parse_tool(text: str) -> str:
    names = {
        name
        for agent in load_agents()
        for tool_type, tool_names in agent.tools.items()
        if TOOL_CATEGORIES[tool_type]
        for name in tool_names
    }
    similar_names = get_close_matches(text.lower(), _CATEGORIES, n=1, cutoff=0.75)
    similar_names += get_close_matches(
        text.lower(), [name.lower() for name in names], n=1, cutoff=0.92
    )
    is_misspelled = similar_names and text not in _CATEGORIES and text not in names
    if is_misspelled or not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,127}", text):
        raise ValueError(
            f"contains {quote_text(text)}. Write {', '.join(_CATEGORIES)} or a tool's exact name."
        )
    return text


def _make_limit_parser(parse_item: Callable[[str], str]) -> Callable[[str], Limit]:
    def parse_limit(text: str) -> Limit:
        tokens = fields.make_list_parser(str)(text)
        if keywords := {"all", "none"}.intersection(map(str.lower, tokens)):
            if len(tokens) > 1:
                raise ValueError(f"is {quote_text(text)}. Write all or none alone, or a list.")
            return None if "all" in keywords else ()
        if text.strip().lower() in ("true", "false", "on", "off", "yes", "no", "0", "1"):
            raise ValueError(f"is {quote_text(text)}. Write all, none or a list.")
        if len(tokens) > _MAX_ITEM_COUNT:
            raise ValueError(f"has over {_MAX_ITEM_COUNT} items. List fewer, or write all.")
        return tuple(map(parse_item, tokens))

    return parse_limit


def parse_servers(text: str) -> Limit:
    values = _make_limit_parser(_parse_server)(text)
    names = [server.partition("=")[0] for server in values or ()]
    if duplicate := next((name for name in names if names.count(name) > 1), None):
        raise ValueError(f"names {duplicate} twice. Keep one of the two.")
    return values


parse_tools, parse_plugins = (
    _make_limit_parser(_parse_tool),
    _make_limit_parser(_parse_plugin_source),
)
parse_file_patterns = _make_limit_parser(fields.parse_skip_pattern)
