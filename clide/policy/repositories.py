"""Which repositories on a forge may be written to, and which `repo:` entry a request needs."""

import re
from collections.abc import Iterator, Mapping, Sequence
from urllib.parse import unquote

from clide.policy.accounts import Account
from clide.policy.allowlist import Policy
from clide.policy.entry import REMOTE_ORIGIN, Entry
from clide.policy.repository_urls import GITHUB
from clide.policy.syntax import parse_entry

_MAX_NOTE_COUNT = 3


def select_remote_entries(
    remotes: Mapping[str, bool], accounts: Sequence[Account], github_repositories: Sequence[str]
) -> tuple[list[Entry], list[Entry]]:
    """Return the recorded entries and the others. `remotes` maps each to whether it is recorded."""
    git_hosts = {account.provider.git_hostname for account in accounts}
    if github_repositories:
        git_hosts.discard(GITHUB)
    entries = [parse_entry(text, REMOTE_ORIGIN) for text in remotes]
    entries = [entry for entry in entries if entry.host in git_hosts]
    return [e for e in entries if remotes[str(e)]], [e for e in entries if not remotes[str(e)]]


def list_remote_notes(
    unrecorded: Sequence[Entry], policy: Policy, accounts: Sequence[Account]
) -> Iterator[str]:
    """Yield a note for each unrecorded remote that has a login and no `repo:` entry."""
    git_hosts = {account.provider.git_hostname for account in accounts if account.is_configured}
    undecided = [
        entry
        for entry in unrecorded
        if entry.host in git_hosts
        and not policy.decide_repository(str(entry.host), str(entry.repository)).entry
    ]
    for entry in undecided[:_MAX_NOTE_COUNT]:
        yield (
            f"The remote {entry.host}/{entry.repository} is read-only, since an agent could have"
            f" added it. If it is yours, run `clide allow {entry}` on the host."
        )


_GITHUB_API_HOSTS = ("api.github.com", "uploads.github.com")
_GITHUB_API_PATH = re.compile(r"/repos/([^/]+/[^/]+)(?:/.*)?")
# A numeric id has no slash, and so names no repository.
_GITLAB_API_PATH = re.compile(r"/api/v4/projects/([^/]+)(?:/.*)?")
_GIT_PATH = re.compile(
    r"/(.+?)(?:\.wiki)?(?:\.git)?/(?:git-receive-pack|info/refs|info/lfs/.*|gitlab-lfs/.*)"
)


def is_repository_writable(policy: Policy, host: str, repository: str) -> bool:
    """`host` is the git host, with no port. `repository` is a path such as `owner/name`."""
    return policy.decide_repository(host, repository).allowed


def list_writable_repositories(policy: Policy) -> list[str]:
    """Return `host/path` for each entry in effect, then `!host/path` for each exception to one."""
    allowed = [
        entry
        for entry in policy.repository_entries
        if is_repository_writable(policy, str(entry.host), str(entry.repository))
    ]
    exceptions = [
        entry
        for entry in policy.repository_entries
        if entry.removes
        and any(a.covers_repository(str(entry.host), str(entry.repository)) for a in allowed)
    ]
    return list(dict.fromkeys(str(e).replace("repo:", "", 1) for e in (*allowed, *exceptions)))


def get_required_entry(host: str, path: str) -> str | None:
    """Return the `repo:` entry for a REST or git request, or None if `path` names no repository.

    `host` is the request's host, and `path` is as sent.
    """
    if host in _GITHUB_API_HOSTS:
        host, match = GITHUB, _GITHUB_API_PATH.fullmatch(path)
    else:
        match = _GITLAB_API_PATH.fullmatch(path) or _GIT_PATH.fullmatch(path)
    return format_entry(host, unquote(match[1])) if match else None


def format_entry(host: str, repository: str) -> str | None:
    """Return the `repo:` entry for exactly one repository. Both arguments may be untrusted."""
    try:
        entry = parse_entry(f"repo:{host}/{repository}")
    except ValueError:
        return None
    return str(entry) if entry.repository and "*" not in entry.repository else None
