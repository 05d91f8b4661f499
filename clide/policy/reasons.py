"""Denial reasons. The audit log records the reason; the client also receives the fix."""

_ADD_ENTRY_FIX = "only the operator can allow it, in CLIDE_ALLOWED_HOSTS"
_ADD_RULE_FIX = "only the operator can allow it, with a request rule in CLIDE_ALLOWED_HOSTS"

NOT_LISTED = "not listed"
REMOVED = "removed"
MALFORMED = "no valid name"
ADDRESS_NOT_ALLOWED = "address not allowed for this name"
NO_ADDRESS = "name has no usable address"
OTHER_HOST = "Host differs from the TLS name"
TUNNEL = "tunnels are not carried"
REQUEST_NOT_LISTED = "request not listed"
AMBIGUOUS = "path or method could be read two ways"
CREATES_CREDENTIAL = "would make or register a credential"
PUBLISHES = "could publish data"
OTHER_REPOSITORY = "repository is not writable"
PLAIN_HTTP = "this host takes only HTTPS"
FOREIGN_CREDENTIAL = "not the credential of this box"
ANONYMOUS_WRITE = "a write needs the credential of this box"
NO_KEY = "no key is set"
BODY_UNCHECKED = "body could hold another credential"
KEY_ECHOED = "the response held the real key"
TOO_MANY_CONNECTIONS = "too many connections are open"
INVALID_REQUEST = "request too large or malformed"
CA_REJECTED = "the client rejected the box's certificate"
ORIGIN_UNVERIFIED = "the origin's certificate cannot be verified"
ORIGIN_HANDSHAKE = "the origin rejected the TLS handshake, and may require a client certificate"
NOT_CHAT = "the chat service may reach only its platforms"
WRITE_NOT_LISTED = "endpoint is not on the provider's list of writes"
TARGET_UNRESOLVED = "the repository of an id could not be determined"
REVEALS_CREDENTIAL = "the response would contain a credential"
BODY_TOO_LARGE = "body is too large to inspect"
BODY_MALFORMED = "body cannot be parsed"
PROVIDER_CONTACTS_HOST = "would make the provider contact a host that is not allowed"
FIELD_UNCHECKED = "could make the provider contact any host"
INSPECTOR_BUSY = "the request inspector's buffers are full"
INSPECTOR_FAILED = "the request inspector failed"
SCANNER_UNAVAILABLE = "the checkpoints container does not respond"

_FIXES = {
    NOT_LISTED: _ADD_ENTRY_FIX,
    REMOVED: _ADD_ENTRY_FIX,
    MALFORMED: "ask for a listed host by its name",
    NO_ADDRESS: "it has no address that this box may reach",
    OTHER_HOST: "open a connection of its own",
    TUNNEL: "connect to a listed host directly",
    REQUEST_NOT_LISTED: _ADD_RULE_FIX,
    AMBIGUOUS: "send under 4 kB of path, with no dot segment, doubled slash, backslash or override",
    CREATES_CREDENTIAL: "only the operator can do this, from outside the box",
    PUBLISHES: _ADD_RULE_FIX,
    OTHER_REPOSITORY: "only the operator can allow it, with `clide allow repo:HOST/OWNER/NAME`",
    PLAIN_HTTP: "follow the redirect",
    BODY_UNCHECKED: "send JSON or a form of under 60 kB, with no token field",
    KEY_ECHOED: "it was withheld",
    TOO_MANY_CONNECTIONS: "close some, and try again",
    INVALID_REQUEST: "send valid HTTP, with at most 500 headers and 60 kB of URL and headers",
    WRITE_NOT_LISTED: _ADD_RULE_FIX,
    CA_REJECTED: "make it trust the bundle at $SSL_CERT_FILE",
    ORIGIN_UNVERIFIED: "if its CA is private, the operator can add that to CLIDE_EXTRA_CA",
    ORIGIN_HANDSHAKE: "the gateway has none, and needs TLS 1.2 or later",
    TARGET_UNRESOLVED: "send an id that exists and that the key can read",
    REVEALS_CREDENTIAL: "remove that field from the query",
    BODY_TOO_LARGE: "send a smaller body",
    BODY_MALFORMED: "send strict JSON, uncompressed or as one gzip, deflate or zstd stream",
    PROVIDER_CONTACTS_HOST: _ADD_ENTRY_FIX,
    FIELD_UNCHECKED: _ADD_RULE_FIX,
    INSPECTOR_BUSY: "send fewer large requests at once",
    INSPECTOR_FAILED: "`clide logs` has the cause",
    SCANNER_UNAVAILABLE: "it finds the secrets to redact, so run `clide up`",
}
# For these, the gateway's response has its own fix, which names the key.
_ACCOUNT_FIXES = {
    FOREIGN_CREDENTIAL: "only the placeholder from the environment may be sent",
    ANONYMOUS_WRITE: "send the placeholder from the environment",
    NO_KEY: "the operator can add it to .env, or for a provider run `clide login`",
}


def get_fix(reason: str) -> str | None:
    return _FIXES.get(reason) or _ACCOUNT_FIXES.get(reason)


def format_unlisted_request(required_entry: str) -> str:
    return (
        f"{REQUEST_NOT_LISTED}; only the operator can allow it, with `clide allow {required_entry}`"
    )


def format_with_fix(reason: str) -> str:
    return f"{reason}; {_FIXES[reason]}"


RULE_REASONS = (REQUEST_NOT_LISTED, WRITE_NOT_LISTED, PUBLISHES, OTHER_REPOSITORY)
ENTRY_REASONS = (NOT_LISTED, MALFORMED, ADDRESS_NOT_ALLOWED)
# The denials that a change of policy can lift.
POLICY_REASONS = (*RULE_REASONS, *ENTRY_REASONS, REMOVED)
