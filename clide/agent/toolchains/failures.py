"""Converts an installer's exception to one line with the cause and the fix."""

import re
from contextlib import suppress
from urllib.parse import urlsplit

from clide.util.errors import (
    ClideError,
    NotFoundError,
    PermissionDeniedError,
    ServiceUnavailableError,
    StorageError,
    StorageFullError,
    escape_text,
)

_MAX_DETAIL_LENGTH = 240


def explain_failure(subject: str, error: Exception, channel_url: str) -> ClideError:
    text = " ".join(re.sub(r"[│├└─]", " ", str(error)).split())
    start, host = f"Cannot install {subject}", urlsplit(channel_url).hostname
    if re.search(r"No space left|quota exceeded", text):
        return StorageFullError(
            f"{start}: the disk is full. Free some space; `clide install --list` shows what"
            " `clide install --remove` can delete."
        )
    if type(error).__name__ == "SolverError":
        detail = escape_text(text[:_MAX_DETAIL_LENGTH]).rstrip(".")
        return NotFoundError(f"{start}: {detail}. Request another version.")
    if _is_denied(channel_url):
        return PermissionDeniedError(
            f"{start}: the firewall denies {host}. On the host, remove the `!` entry that denies"
            " it from CLIDE_ALLOWED_HOSTS, and run `clide allow @conda`."
        )
    if re.search(r"hash mismatch", text, re.IGNORECASE):
        return StorageError(
            f"{start}: a download from {host} does not match its SHA-256. Run this again, or check"
            " the proxy or mirror in between."
        )
    root_cause = text.rpartition("Caused by: ")[2]
    detail = escape_text(root_cause[:_MAX_DETAIL_LENGTH]).rstrip(".")
    return ServiceUnavailableError(
        f"{start} from {host}: {detail}. Check the host's network, then run this again."
    )


def _is_denied(channel_url: str) -> bool:
    from clide.lib.denials import attempt, listing  # Slow to import.

    url = urlsplit(channel_url)
    port = attempt.create_port(url.port or (443 if url.scheme == "https" else 80), "tcp")
    request = attempt.Attempt(url.hostname, None, port, "GET", f"{url.path}/noarch/repodata.json")
    with suppress(OSError):
        if policy := listing.load_active_policy():
            return not attempt.evaluate_attempt(policy, request).allowed
    return False
