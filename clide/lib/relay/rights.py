"""Channel name syntax, and a token's access rights."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Literal, Self

import msgspec

from clide.util.errors import InvalidInputError, quote_text

Right = Literal["read", "write", "clear"]

CHANNEL_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._:@-]{0,127}")
_CHANNEL_PATTERN = re.compile(r"[A-Za-z0-9*][A-Za-z0-9._:@*-]{0,127}")


class Rights(msgspec.Struct, frozen=True):
    read: tuple[str, ...] = ()
    write: tuple[str, ...] = ()
    clear: tuple[str, ...] = ()

    @classmethod
    def from_patterns(
        cls, read: Sequence[str] = (), write: Sequence[str] = (), clear: Sequence[str] = ()
    ) -> Self:
        """With no patterns, grant read and write on all channels."""
        if not (read or write or clear):
            return cls(("*",), ("*",))
        return cls(_parse_patterns(read), _parse_patterns(write), _parse_patterns(clear))

    def allows_access(self, right: Right, channel: str) -> bool:
        return any(fnmatchcase(channel, pattern) for pattern in getattr(self, right))


def _parse_patterns(options: Sequence[str]) -> tuple[str, ...]:
    patterns = [token.strip() for option in options for token in option.split(",")]
    for pattern in patterns:
        if not _CHANNEL_PATTERN.fullmatch(pattern):
            raise InvalidInputError(
                f"Invalid channel name or pattern {quote_text(pattern)}. Use up to 128 letters,"
                " digits and ._:@-, with * as a wildcard."
            )
    return tuple(dict.fromkeys(patterns))
