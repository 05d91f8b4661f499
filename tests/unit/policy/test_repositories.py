import pytest

from clide.policy import names, overlap, reasons
from clide.policy.allowlist import Policy
from clide.policy.builder import describe_ineffective_rules
from clide.policy.repositories import (
    get_required_entry,
    is_repository_writable,
    list_writable_repositories,
)
from clide.policy.syntax import normalize_entry, parse_entry, parse_entry_list
from clide.settings.model import Settings
from clide.util.errors import InvalidInputError
from tests.forge_requests import ALLOWED, ALLOWLIST, CASES, decide_request, list_repository_writes


def create_policy(allowlist="", **values):
    values |= {"GITLAB_HOST": "gitlab.test", "GITLAB_TOKEN": "glpat-0123456789"}
    return Settings.from_values({"CLIDE_ALLOWED_HOSTS": allowlist, **values}).build_policy({})


POLICY = create_policy(f"{ALLOWLIST} repo:github.com/ours/app repo:gitlab.test/ours/app")


@pytest.mark.parametrize(("line", "expected"), CASES, ids=lambda value: value[:70])
def test_request_verdict(line, expected):
    assert decide_request(POLICY, line).reason == expected


def test_every_listed_write_needs_a_writable_repository():
    assert {decide_request(POLICY, r).reason for r in list_repository_writes("ours")} == {ALLOWED}
    policy = create_policy()
    for line in list_repository_writes("theirs"):
        assert decide_request(policy, line).reason == reasons.OTHER_REPOSITORY
        host, slash, path = line.split()[1].partition("/")
        git_host = "github.com" if "github" in host else host
        assert get_required_entry(host, slash + path) == f"repo:{git_host}/theirs/app"


def test_no_host_has_two_write_lists():
    """The gateway would apply only the first."""
    hosts = [guard.host for guard in POLICY.guards if guard.exemptions]
    assert [
        h
        for h in hosts
        if sum(map(hosts.count, names.list_matching_patterns(h)[h[0] == "*" :])) > 1
    ] == []


def test_policy_with_repositories_round_trips_through_json():
    restored = Policy.from_json(POLICY.to_json())
    assert (restored.guards, restored.all_entries) == (POLICY.guards, POLICY.all_entries)
    assert not restored.may_restrict(POLICY)
    assert create_policy(ALLOWLIST).may_restrict(POLICY)


def test_own_login_is_confined_and_can_log_in():
    policy = create_policy("repo:github.com/ours/app", CLIDE_OWN_LOGIN="gh,glab")
    expected = {
        "POST github.com/login/device/code": ALLOWED,
        "POST gitlab.test/oauth/token": ALLOWED,
        "POST github.com/ours/app.git/git-receive-pack": ALLOWED,
        "POST github.com/theirs/app.git/git-receive-pack": reasons.OTHER_REPOSITORY,
        "POST gitlab.test/theirs/app.git/git-receive-pack": reasons.OTHER_REPOSITORY,
        "POST api.github.com/repos/ours/app/keys": reasons.WRITE_NOT_LISTED,
    }
    assert {line: decide_request(policy, line).reason for line in expected} == expected


def test_only_githubs_own_storage_accounts_resolve():
    hosts = [f"productionresultssa{number}.blob.core.windows.net" for number in range(1000)]
    numbers = [number for number, host in enumerate(hosts) if POLICY.decide_lookup(host).allowed]
    assert numbers == [*range(20), *range(30, 50), *range(100, 200)]


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        ("GitHub.com/Me/App", "github.com/me/app"),
        ("https://github.com/me/app.git/", "github.com/me/app"),
        ("https://www.github.com/me/app/pull/12?w=1#top", "github.com/me/app"),
        ("https://user:token@github.com/me/.github", "github.com/me/.github"),
        ("https://github.com/me/app.wiki.git", "github.com/me/app"),
        ("git@github.com:me/app.git", "github.com/me/app"),
        ("git@github.com:42/app.git", "github.com/42/app"),
        ("github.com:me/app", "github.com/me/app"),
        ("ssh://git@ssh.github.com:443/me/app.git", "github.com/me/app"),
        ("https://git.test:8443/a/b/c/-/merge_requests/1", "git.test/a/b/c"),
        ("gitlab.com/group/*", "gitlab.com/group/*"),
    ],
)
def test_pasted_url_becomes_one_entry(target, expected):
    assert (
        normalize_entry(f"repo:{target}")
        == normalize_entry(f"repo:{expected}")
        == f"repo:{expected}"
    )


@pytest.mark.parametrize(
    "target",
    ["me/app", "github.com/*", "github.com/*/app", "github.com/me/a*", "*.test/a/b", "a.test/b/.."],
)
def test_invalid_entry_is_rejected(target):
    with pytest.raises(InvalidInputError, match="is not a repository"):
        parse_entry_list(f"repo:{target}")


def test_repository_entry_neither_opens_nor_closes_a_host():
    allowlist = "repo:other.test/a/b !repo:github.com/a/b"
    policy = create_policy(allowlist)
    assert not policy.decide_lookup("other.test").allowed
    assert policy.decide_lookup("github.com").allowed
    (note,) = describe_ineffective_rules(parse_entry_list(allowlist), policy)
    assert note.startswith("repo:other.test/a/b has no effect")


def test_writable_list_omits_removed_entries_and_names_exceptions():
    policy = create_policy(
        "repo:github.com/a/* !repo:github.com/a/b repo:github.com/c/d !repo:github.com/c/*",
        CLIDE_GITHUB_REPOS="E/f, git@github.com:g/h.git",
    )
    expected = ["github.com/a/*", "github.com/e/f", "github.com/g/h", "!github.com/a/b"]
    assert list_writable_repositories(policy) == expected
    assert is_repository_writable(policy, "GitHub.com", "A/C")
    assert not is_repository_writable(policy, "gitlab.test", "a/c")


@pytest.mark.parametrize(
    ("first", "second", "is_removed", "is_opened"),
    [
        ("repo:a.test/b/c", "repo:a.test/b/c", True, True),
        ("repo:a.test/b/*", "repo:a.test/b/c", True, True),
        ("repo:a.test/b/c", "repo:a.test/b/*", False, True),
        ("repo:a.test/b/c", "repo:a.test/b/d", False, False),
        ("repo:a.test/b/c", "a.test", False, False),
        ("a.test", "repo:a.test/b/c", False, False),
    ],
)
def test_overlap_of_repository_entries(first, second, is_removed, is_opened):
    removal, allowance = parse_entry(f"!{first}"), parse_entry(second)
    assert bool(overlap.find_removal(allowance, [removal])) == is_removed
    assert bool(overlap.find_allowing_entry(removal, [allowance])) == is_opened
