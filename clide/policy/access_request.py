"""Validates an agent's access request. The host validates it again before it shows or grants it."""

from clide.policy.entry import Entry
from clide.policy.syntax import normalize_entry, parse_entry_list, quote_redacted_token
from clide.util.errors import InvalidInputError

MAX_ENTRY_LENGTH = 200
MAX_REASON_LENGTH = 500


def normalize_request(text: str) -> str:
    """Return the canonical form of the one entry or preset in `text`."""
    if text.startswith("@"):
        return normalize_entry(text[:MAX_ENTRY_LENGTH])
    return str(parse_requested_entry(text))


def parse_requested_entry(text: str) -> Entry:
    """Parse `text` as one entry. Its canonical form is ASCII and parses to the same entry."""
    listing = parse_entry_list(text[: MAX_ENTRY_LENGTH + 1], "The request")
    if len(listing.entries) != 1 or listing.presets or listing.entries[0].removes:
        raise InvalidInputError(
            f"{quote_redacted_token(text)} is not one entry that allows."
            " Write it like example.com, db:5432 or POST:example.com/v1/*."
        )
    (entry,) = listing.entries
    if max(len(text), len(str(entry))) > MAX_ENTRY_LENGTH:
        raise InvalidInputError(
            f"The entry is over {MAX_ENTRY_LENGTH} characters. Request the host alone."
        )
    if parse_entry_list(str(entry), "The request").entries != [entry]:
        raise InvalidInputError(
            f"{quote_redacted_token(text)} is ambiguous. Request the host alone."
        )
    return entry


def require_reason(reason: str) -> None:
    if not reason.strip() or len(reason) > MAX_REASON_LENGTH:
        raise InvalidInputError(
            f"Say why with --reason, in at most {MAX_REASON_LENGTH} characters."
        )
