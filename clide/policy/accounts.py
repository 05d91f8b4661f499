"""Which credential may be used on which hosts. This module never sees a real key."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from clide.catalog.providers import Provider, load_providers
from clide.policy.entry import Entry
from clide.policy.private_registries import PrivateRegistry
from clide.policy.syntax import parse_entry

_DEFAULT_HEADERS = ["authorization", "x-api-key", "api-key"]


@dataclass(frozen=True)
class Key:
    name: str
    placeholder: str
    headers: list[str]
    is_set: bool


@dataclass(frozen=True)
class BrokeredKey:
    """One item of CLIDE_BROKERED_KEYS."""

    name: str
    host: str
    header: str | None


@dataclass(frozen=True)
class Account:
    id: str
    provider: Provider
    # Empty if the agent has its own login, in which case any credential is accepted.
    keys: tuple[Key, ...]
    # Such an account has no hosts. The gateway selects it by path, as a host may have several.
    registry: PrivateRegistry | None = None

    @property
    def own_login(self) -> bool:
        return not self.keys

    @property
    def is_configured(self) -> bool:
        return self.own_login or any(key.is_set for key in self.keys)

    @property
    def names(self) -> list[str]:
        return [str(parse_https_entry(host).host) for host in self.provider.hosts]


def parse_https_entry(host: str) -> Entry:
    return parse_entry(f"https://{host}")


def build_provider_accounts(
    set_keys: Collection[str], own_logins: Collection[str], gitlab_host: str
) -> list[Account]:
    accounts = []
    for name, provider in load_providers(gitlab_host).items():
        names = list(provider.placeholders)
        key_name = next((key for key in names if key in set_keys), names[-1])
        key = Key(key_name, provider.placeholders[key_name], provider.headers, key_name in set_keys)
        accounts.append(Account(name, provider, () if name in own_logins else (key,)))
    return accounts


def build_brokered_accounts(
    brokered: Iterable[BrokeredKey], set_keys: Collection[str]
) -> list[Account]:
    """Return one account per host name, since the gateway selects the account by name."""
    by_name: dict[str, list[BrokeredKey]] = {}
    for item in brokered:
        by_name.setdefault(str(parse_https_entry(item.host).host), []).append(item)
    return [
        Account(
            name,
            Provider(name, list(dict.fromkeys(item.host for item in items)), [], {}),
            tuple(_build_key(item, set_keys) for item in items),
        )
        for name, items in by_name.items()
    ]


def build_registry_accounts(
    registries: Iterable[PrivateRegistry], set_keys: Collection[str]
) -> list[Account]:
    """The longest location comes first, since the gateway uses the first that matches."""
    return [
        Account(
            f"clide:registry-{index}",
            Provider(item.title, [], [], {}, ["all"], git_user=item.user),
            (_build_key(BrokeredKey(item.key_name, "", "authorization"), set_keys),),
            item,
        )
        for index, item in enumerate(sorted(registries, key=lambda item: -len(item.location)))
    ]


def _build_key(item: BrokeredKey, set_keys: Collection[str]) -> Key:
    headers = [item.header] if item.header else _DEFAULT_HEADERS
    # A variable has one value, so a provider's key keeps its placeholder on other hosts.
    placeholders = (provider.placeholders.get(item.name) for provider in load_providers().values())
    placeholder = next(filter(None, placeholders), f"clide-placeholder-{item.name}")
    return Key(item.name, placeholder, headers, item.name in set_keys)
