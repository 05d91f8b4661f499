"""Sanitized names for uploaded files."""

import re
import unicodedata
from collections.abc import Iterator
from itertools import count

MAX_STEM_LENGTH = 50  # Characters, of up to four bytes.

# Invisible characters inside a word: the zero-width joiner, and the marks that Unicode lists as
# default-ignorable, such as variation selectors.
_INVISIBLE_PATTERN = re.compile(
    r"[\u034f\u17b4\u17b5\u180b-\u180d\u180f\u200d\ufe00-\ufe0f\U000e0100-\U000e01ef]"
)


def sanitize_file_name(name: str) -> tuple[str, str]:
    """Return a stem and a suffix that need no quoting in a shell or prompt, and form no dotfile."""
    name = unicodedata.normalize("NFC", _INVISIBLE_PATTERN.sub("", name))
    suffix_match = re.search(r"(\.tar)?\.[A-Za-z0-9]{1,10}\Z", name)
    suffix = suffix_match[0] if suffix_match else ""
    stem = _blank_unsafe_characters(name.removesuffix(suffix)).strip(" .-")
    return _truncate_stem(re.sub(" +", "_", stem)) or "file", suffix


def generate_candidate_names(name: str) -> Iterator[str]:
    """Yield the sanitized name, then numbered alternatives for use if it exists."""
    stem, suffix = sanitize_file_name(name)
    yield stem + suffix
    yield from (f"{stem}-{number}{suffix}" for number in count(2))


def _is_combining_mark(character: str) -> bool:
    return unicodedata.category(character).startswith("M")


def _blank_unsafe_characters(text: str) -> str:
    """Replace all but letters, digits, their combining marks and `_.-` with spaces."""
    characters, is_in_word = [], False
    for character in text:
        is_in_word = character.isalnum() or (is_in_word and _is_combining_mark(character))
        characters.append(character if is_in_word or character in "_.-" else " ")
    return "".join(characters)


def _truncate_stem(stem: str) -> str:
    """Never separate a letter from its marks."""
    length = MAX_STEM_LENGTH
    while 0 < length < len(stem) and _is_combining_mark(stem[length]):
        length -= 1
    return stem[:length]
