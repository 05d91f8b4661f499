"""Where a request can carry a credential, as patterns for the gateway."""

from base64 import b64encode

# Some servers read a dash and an underscore alike, hence the dots.
HEADER_PATTERN = (
    r"(?:proxy.|x.)?authorization|cookie2?|(?:x.)?(?:goog.)?api.?key"
    r"|(?:x.)?(?:private|job|deploy|auth|access|oauth).token|x.goog.iam.authorization.token"
)
PARAMETER_PATTERN = (
    r"\$key|\$?(?:api.?key|token|(?:access|oauth|bearer|private|job|feed|rss).token|client.secret)"
    # Google's way to send headers in a query.
    r"|\$httpheaders"
)
# Browsers cannot set headers on a WebSocket, so some APIs take the key as a subprotocol.
SUBPROTOCOL_PATTERN = r"(?i)key|token|bearer|auth"
# A Basic user name that cannot itself be a key: none, a short word, or an email address.
PLAIN_USER_PATTERN = r"^(?:[a-z-]{0,14}|__token__|[\w.+-]+@[\w.-]+\.[a-z]+)$"
# POSTs that only fetch.
GIT_READ_PATTERN = r"/(?:git-upload-pack|info/lfs/objects/batch)$"
GIT_TRANSFER_PATTERN = r"^/(?!api/)[\w./~+-]+/git-(?:upload|receive)-pack$"

_BODY_FIELDS = ("private_token", "access_token", "bearer_token", "job_token")


def build_body_field_pattern(*, json: bool) -> str:
    """Return a pattern that matches `_BODY_FIELDS` with any of their letters escaped."""
    escape = r"\x5cu00" if json else "%"
    fields = "|".join(
        "".join(f"(?:{letter}|{escape}{ord(letter):02x})" for letter in field)
        for field in _BODY_FIELDS
    )
    return rf"(?i)(?<!\x5c)\x22(?:{fields})\x22" if json else f"(?i){fields}"


def list_key_encodings(key: str) -> list[str]:
    """Return `key` and the invariant part of its Base64 form at each of three alignments."""
    aligned = (key[offset:].encode() for offset in range(3))
    return [key, *(b64encode(rest[: len(rest) // 3 * 3]).decode() for rest in aligned)]
