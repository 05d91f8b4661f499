"""Parsers for the settings about keys and providers. No error message includes a key."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence

from clide.catalog.providers import load_providers
from clide.policy.accounts import Account, BrokeredKey, parse_https_entry
from clide.policy.private_registries import PrivateRegistry
from clide.policy.repository_urls import GITHUB, parse_repository_url
from clide.policy.syntax import parse_entry
from clide.settings.envfile import SECRET_NAME
from clide.settings.references import reject_references
from clide.settings.spelling import KEY_ALIASES
from clide.util.errors import InvalidSettingsError, quote_text

_KEY = re.compile(r"(?!#)[!-~]{8,4096}")
_PRIVATE_REGISTRY = re.compile(
    r"(?P<name>[A-Z][A-Z0-9_]*)@(?:(?:sparse\+)?https://)?(?:(?P<user>[\w.+@-]{1,99})@)?"
    r"(?P<host>[^/@]+)(?P<path>(?:/[\w.~+@%-]+){0,20})/?",
    re.ASCII,
)
_FRAMING_HEADERS = ("host", "connection", "content-length", "transfer-encoding", "upgrade")


def read_keys(
    values: Mapping[str, str], names: set[str], passed: Collection[str]
) -> dict[str, str]:
    for alias, name in KEY_ALIASES.items():
        if values.get(alias) and not values.get(name) and alias not in (*names, *passed):
            raise InvalidSettingsError(f"{alias} is not read. Name that key {name}.")
    reject_references(values, names)
    keys = {name: values[name] for name in sorted(names) if values.get(name)}
    for name, value in keys.items():
        if not _KEY.fullmatch(value):
            raise InvalidSettingsError(
                f"{name} is too short to be a key, or contains a space or an unusual character."
                " Paste the key alone, or leave it empty."
            )
    return keys


def merge_shared_keys(own: Mapping[str, str], shared: Mapping[str, str]) -> dict[str, str]:
    """A project with its own key or host for a provider inherits none of that provider's keys."""
    excluded = {name for name, value in own.items() if value}
    if own.get("GITLAB_HOST") and own["GITLAB_HOST"] != shared.get("GITLAB_HOST", "gitlab.com"):
        excluded.add("GITLAB_TOKEN")
    for provider in load_providers().values():
        if not excluded.isdisjoint(provider.placeholders):
            excluded |= set(provider.placeholders)
    if "GITLAB_TOKEN" in excluded:
        excluded.add("GITLAB_HOST")
    return {**own, **{name: value for name, value in shared.items() if name not in excluded}}


def require_one_account_per_host(accounts: Iterable[Account]) -> None:
    names = Counter(name for account in accounts for name in set(account.names))
    if duplicates := [name for name, count in names.items() if count > 1]:
        raise InvalidSettingsError(
            f"{duplicates[0]} already has a provider's key."
            " Remove it from CLIDE_BROKERED_KEYS or GITLAB_HOST."
        )


def parse_provider(text: str) -> str:
    for name, provider in load_providers().items():
        if text.lower() in (name, *provider.clients):
            return name
    choices = ", ".join(
        c for name, provider in load_providers().items() for c in provider.clients or [name]
    )
    raise ValueError(f"contains {quote_text(text)}. Choose from {choices}.")


def parse_repository(text: str) -> str:
    is_bare = re.fullmatch(r"[\w-]+/[^/]+/?", text)
    host, name = parse_repository_url(f"{GITHUB}/{text}" if is_bare else text) or ("", "")
    if host != GITHUB:
        raise ValueError(
            "contains something that is not a repository. Write owner/name or owner/*."
        )
    return name


def parse_https_host(text: str) -> str:
    """Return `name` or `name:port`."""
    bare = text.removeprefix("https://").rstrip("/")
    try:
        entry = parse_https_entry(bare)
    except ValueError:
        entry = None
    if entry is None or not isinstance(entry.host, str) or entry.is_wildcard or "/" in bare:
        raise ValueError("needs the name of an HTTPS host, as in example.com or example.com:8443.")
    return entry.host + (f":{entry.port.number}" if entry.port and entry.port.number != 443 else "")


def parse_brokered_key(text: str) -> BrokeredKey:
    parts = re.fullmatch(
        r"([A-Z][A-Z0-9_]*)@(?:https://)?([^/]+)(?:/([A-Za-z][\w-]*)?)?", text, re.ASCII
    )
    if parts is None or (parts[3] or "").lower() in _FRAMING_HEADERS:
        raise ValueError("takes NAME@host or NAME@host/Header, as in STRIPE_KEY@api.stripe.com.")
    _require_key_name(parts[1])
    return BrokeredKey(parts[1], parse_https_host(parts[2]), parts[3] and parts[3].lower())


def parse_private_registry(text: str) -> PrivateRegistry:
    if not (parts := _PRIVATE_REGISTRY.fullmatch(text)):
        raise ValueError(
            "takes NAME@https://host/path or NAME@https://user@host/path, with no password,"
            " query or *, as in NPM_TOKEN@https://npm.example.com."
        )
    _require_key_name(parts["name"])
    # A Python index has its files beside /simple.
    location = parse_https_host(parts["host"]) + re.sub(r"/\+?simple$", "", parts["path"])
    parse_entry(f"GET:https://{location}/*")  # Rejects an ambiguous path.
    return PrivateRegistry(parts["name"], location, parts["user"] or "")


def require_one_token_per_registry(accounts: Sequence[Account]) -> None:
    locations = Counter(account.registry.location for account in accounts if account.registry)
    hosts = {host for account in accounts for host in account.provider.hosts}
    for location, count in locations.items():
        if count > 1 or location in hosts:
            raise InvalidSettingsError(
                f"{location} already has a key. In CLIDE_PRIVATE_REGISTRIES, list it once and with"
                " the registry's own path."
            )


def _require_key_name(name: str) -> None:
    # The .env parser guarantees a verbatim value only for such a name.
    if not SECRET_NAME.fullmatch(name) or name.startswith(("TTYD_", "CLIDE_")):
        raise ValueError("needs a name of the key's own that ends in _KEY, _TOKEN or _SECRET.")
