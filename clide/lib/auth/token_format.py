"""The format of a token. The host command imports this, so it must not import msgspec."""

import re
import secrets

TOKEN_PREFIX = "clide_"


def generate_token() -> str:
    return TOKEN_PREFIX + secrets.token_urlsafe(32)


def contains_token(text: str) -> bool:
    return bool(re.search(TOKEN_PREFIX + r"[A-Za-z0-9_-]{43}", text))
