"""Parses CLIDE_IMPORT."""

from dataclasses import dataclass
from pathlib import PurePosixPath

from clide.settings import fields
from clide.util.errors import quote_text

_OFF_WORDS = ("none", "off", "false", "no", "0")
_ON_WORDS = ("on", "true", "yes", "1")


@dataclass(frozen=True)
class ImportSelection:
    """Paths are relative to the home directory."""

    is_enabled: bool = True
    added_paths: tuple[str, ...] = ()
    excluded_paths: tuple[str, ...] = ()


def parse_selection(text: str) -> ImportSelection:
    if (word := text.strip().lower()) in (*_OFF_WORDS, *_ON_WORDS):
        return ImportSelection(is_enabled=word in _ON_WORDS)
    entries = fields.make_list_parser(_parse_entry)(text)
    return ImportSelection(
        added_paths=tuple(path for is_excluded, path in entries if not is_excluded),
        excluded_paths=tuple(path for is_excluded, path in entries if is_excluded),
    )


def _parse_entry(entry: str) -> tuple[bool, str]:
    if entry.lower() in _OFF_WORDS:
        raise ValueError(f"has {entry} beside paths. Write {entry} alone, or !PATH to skip one.")
    path = PurePosixPath(entry.removeprefix("!").removeprefix("~/"))
    if path.is_absolute() or not path.parts or {"..", "~"} & {*path.parts} or {*"$*\\"} & {*entry}:
        raise ValueError(
            f"contains {quote_text(entry)}. Write paths in your home directory, without wildcards,"
            " as in .bashrc ~/.config/nvim !.codex."
        )
    return entry.startswith("!"), str(path)
