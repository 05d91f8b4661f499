"""Per-provider request checks: denials on otherwise open hosts, and routes to the inspector."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from clide.catalog.providers import Provider, RepositoryWrites
from clide.policy import reasons
from clide.policy.accounts import Account, parse_https_entry
from clide.policy.entry import Entry
from clide.policy.syntax import parse_entry

_NAME = r"[\w.-]+"
_ENCODED_NAME = r"(?:[\w.-]|%2[Ee])+"
# GitLab's own routes are below /api/ or have a /-/ segment.
_PROJECT = rf"(?!api/)(?:(?!-/){_NAME}/)+{_NAME}?"
# A wiki has the audience of its repository.
_SUFFIX = r"(?i:\.wiki)?(?i:\.git)?"
_PLACEHOLDERS = {
    "repository": rf"({_NAME}/{_NAME}?){_SUFFIX}",
    "project": rf"({_PROJECT}){_SUFFIX}",
    "encoded_project": rf"({_ENCODED_NAME}(?:%2[Ff]{_ENCODED_NAME})+)",
    "any_project": _PROJECT,
    "id": "[0-9]+",
    "name": "[^/;]+",
    "path": "[^;]+",
}


def _list_endpoint_patterns(table: RepositoryWrites) -> Iterator[tuple[str, str]]:
    """Yield a host and a pattern for each prefix and method of `table`.

    A pattern matches the undecoded request line. It has one group if the path names the repository,
    and none otherwise.
    """
    paths_by_method: dict[str, list[str]] = {}
    for endpoint in table.endpoints:
        methods, _, path = endpoint.partition(":")
        for method in methods.split("|"):
            paths_by_method.setdefault(method, []).append(_compile_template(path))
    for prefix in table.prefixes:
        authority, _, path = prefix.partition("/")
        host = str(parse_https_entry(authority).host)
        start = f"{re.escape(host)}:[0-9]+/{_compile_template(path)}"
        for method, paths in paths_by_method.items():
            yield host, f"^{method}:{start}(?:{'|'.join(paths)})$"


def _compile_template(template: str) -> str:
    parts = re.split(r"\{(\w+)\}", template)
    return "".join(
        _PLACEHOLDERS[part] if index % 2 else re.escape(part) for index, part in enumerate(parts)
    )


# The gateway names the handler in this header, and the inspector removes it.
HANDLER_HEADER = "clide-inspector"


@dataclass(frozen=True)
class InspectorRoute:
    host: str
    # Matches the decoded request line.
    pattern: str
    # A module of `clide.services.inspector.handlers`.
    handler: str


def list_inspector_routes(account: Account) -> Iterator[InspectorRoute]:
    for handler, rules in account.provider.inspectors.items():
        for entry in (parse_entry(f"!{rule}") for rule in rules):
            yield InspectorRoute(str(entry.host), entry.request_pattern, handler)


_WRITE = r"(?!GET:|HEAD:)[^:]+"


@dataclass(frozen=True)
class Guard:
    host: str
    # Matches the decoded request line.
    pattern: str
    reason: str
    # Whether the operator's request rule overrides it. The name is a key of policy.json.
    yields: bool
    # The allowed writes, matched against the undecoded request line. They are not a lookahead in
    # `pattern`, since the gateway treats a match that exceeds PCRE's limits as no match.
    exemptions: tuple[str, ...] = ()
    # An exemption's group is a repository on this host, which must be writable.
    git_host: str = ""


def list_account_guards(account: Account) -> Iterator[Guard]:
    # A login inside the box has to create its own token.
    minting = [] if account.own_login else account.provider.minting
    kinds = (
        (minting, reasons.CREATES_CREDENTIAL),
        (account.provider.publishing, reasons.PUBLISHES),
    )
    for rules, reason in kinds:
        for entry in (parse_entry(f"!{rule}") for rule in rules):
            yield Guard(
                str(entry.host), entry.request_pattern, reason, reason != reasons.CREATES_CREDENTIAL
            )
    yield from _list_write_guards(account.provider)


def _list_write_guards(provider: Provider) -> Iterator[Guard]:
    allowed_writes = [(str(e.host), e.request_pattern) for e in map(parse_entry, provider.writes)]
    for table in provider.repository_writes:
        allowed_writes += _list_endpoint_patterns(table)
    for host in dict.fromkeys(host for host, _ in allowed_writes):
        yield Guard(
            host,
            f"^{_WRITE}:{Entry(host).host_pattern}:",
            reasons.WRITE_NOT_LISTED,
            yields=True,
            exemptions=tuple(
                pattern for other_host, pattern in allowed_writes if other_host == host
            ),
            git_host=provider.git_hostname,
        )
