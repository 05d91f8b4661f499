"""Host name normalization, so that every check and every lookup uses the same name."""

import re

# Underscores are not legal in host names, but Compose services have them.
_LABEL = r"[a-z0-9_](?:[a-z0-9_-]{0,61}[a-z0-9_])?"
# C libraries parse a name with such a last label as an address: 10.1, 0x7f.1, 2130706433.
_NUMBER = r"(?:[0-9]+|0x[0-9a-f]*)$"
# The gateway also uses this pattern, so it must mean the same in PCRE.
PATTERN = rf"(?=.{{1,253}}$)(?:{_LABEL}\.)*(?!{_NUMBER}){_LABEL}"
_NAME = re.compile(PATTERN)


def normalize_name(name: str) -> str | None:
    """Return a received name in lower case with no trailing dot, or None if it is invalid."""
    lowered = name.lower().removesuffix(".")
    return lowered if name.isascii() and _NAME.fullmatch(lowered) else None


def normalize_user_input(name: str) -> str | None:
    """Like `normalize_name`, but also accepts an internationalized name."""
    if name.isascii():
        return normalize_name(name)
    import idna  # Its tables would stay in the memory of every service.

    try:
        return normalize_name(idna.encode(name, uts46=True).decode())
    except idna.IDNAError:
        return None


def list_matching_patterns(name: str) -> list[str]:
    """Return every entry host that matches `name`, most specific first."""
    labels = name.split(".")
    return [name, *(".".join(["*", *labels[start:]]) for start in range(1, len(labels)))]
