"""Whether a provider may contact a URL or a domain on the agent's behalf.

That traffic does not pass the gateway, so it may do only what the gateway would allow unchecked.
"""

import re
from ipaddress import IPv4Address
from urllib.parse import unquote_plus

from clide.policy import credentials, names, reasons
from clide.policy.allowlist import Policy
from clide.policy.entry import HTTP, HTTPS, Entry, Port
from clide.policy.rule import OVERRIDE_PARAMETER
from clide.util.errors import quote_text

# Only spellings in which all URL parsers find the same host: no userinfo, escape, backslash or
# non-ASCII character in the authority, and a slash or nothing after it.
_URL = re.compile(
    r"(?P<scheme>https?)://(?P<host>[a-z0-9._-]+)(?::(?P<port>[1-9][0-9]{0,4}))?"
    r"(?:(?P<path>/[^\0-\x1f?#]*)(?P<query>[?#][^\0-\x1f]*)?)?",
    re.IGNORECASE | re.ASCII,
)
_PRIVILEGED_PARAMETER = re.compile(
    rf"(?i)[?&;\[ ](?:{credentials.PARAMETER_PATTERN}|{OVERRIDE_PARAMETER}|key)\b"
)
# The provider resolves a name itself, so no address entry applies to it.
_NO_ADDRESS = IPv4Address(0)
_MAX_PORT = 65535


class FieldError(Exception):
    """`path` collects the field's keys and indexes, innermost first, as the traversal unwinds."""

    def __init__(
        self, problem: str, required_entry: str = "", reason: str = reasons.PROVIDER_CONTACTS_HOST
    ) -> None:
        super().__init__(problem)
        self.reason, self.required_entry = reason, required_entry
        self.path: list[str | int] = []


def validate_url(policy: Policy, url: str, *, is_download: bool = False) -> None:
    """`is_download` means that the provider sends one anonymous GET to `url`."""
    parts = _URL.fullmatch(url)
    if not parts or int(parts["port"] or 0) > _MAX_PORT:
        raise FieldError(
            f"is {quote_text(url)}. Use the form https://host/path, with an ASCII host"
        )
    port = HTTPS if parts["scheme"].lower() == "https" else HTTP
    port = port._replace(number=int(parts["port"] or port.number))
    name = names.normalize_name(parts["host"])
    if name is None:
        _validate_address(policy, parts["host"], port)
    elif not (is_download and _allows_download(policy, name, port, parts)):
        _validate_name(policy, name, port)


def validate_domain(policy: Policy, domain: str) -> None:
    """Providers match a domain's subdomains too, so those must be allowed as well."""
    host = domain.partition("/")[0]
    name = names.normalize_name(host.removeprefix("*."))
    if name is None:
        raise FieldError(
            f"is {quote_text(domain)}. Use an ASCII domain name with no scheme or port"
        )
    if not host.startswith("*."):
        _validate_name(policy, name, HTTPS)
    _validate_name(policy, f"*.{name}", HTTPS)
    removed_hosts = {str(entry.host) for entry in policy.entries if entry.removes}
    for subdomain in sorted(removed_hosts | policy.inspected):
        if subdomain.endswith(f".{name}"):
            _validate_name(policy, subdomain, HTTPS)


def _allows_download(policy: Policy, name: str, port: Port, parts: re.Match[str]) -> bool:
    decision = policy.decide_request("GET", name, _NO_ADDRESS, port, parts["path"] or "/")
    if not (decision.allowed and decision.entry and parts["query"]):
        return decision.allowed
    # A query can hold another account's credential or a redirect target. Signed downloads need one.
    return bool(decision.entry.rule) and not _PRIVILEGED_PARAMETER.search(
        unquote_plus(parts["query"])
    )


def _validate_name(policy: Policy, name: str, port: Port) -> None:
    """Require that every request to `name`, which may be a wildcard, is allowed."""
    entries = [entry for entry in policy.find_entries(name) if entry.covers_port(port)]
    checked_hosts = policy.account_hosts | {guard.host for guard in policy.guards}
    if removal := next((entry for entry in entries if entry.removes), None):
        raise FieldError(f"reaches {name}, which {removal} in CLIDE_ALLOWED_HOSTS restricts")
    if not checked_hosts.isdisjoint(names.list_matching_patterns(name)):
        raise FieldError(
            f"reaches {name}, where the box checks each request's credential and endpoint."
            " Request it from the box instead"
        )
    if all(entry.rule for entry in entries):
        entry = Entry(name, None if port in (HTTPS, HTTP) else port)
        state = "allowed for some requests only" if entries else "not listed"
        raise FieldError(f"reaches {name}, which is {state}", str(entry))


def _validate_address(policy: Policy, host: str, port: Port) -> None:
    try:
        address = IPv4Address(host)
    except ValueError:
        raise FieldError(f"has the host {quote_text(host)}. Use a valid host name") from None
    if not policy.decide_address(address, port).allowed:
        raise FieldError(f"reaches {address}, which is not listed", f"{address}:{port.number}")
