"""The real git, gh and glab, against the lab's fake forges."""

import base64

import pytest

PUSH_SCRIPT = """set -e; cd $(mktemp -d); git clone -q {0} work; cd work
head -c 3M /dev/urandom >file; git add file; git commit -qm change; git push -q -u origin HEAD
git clone -q {0} ../again; cmp file ../again/file"""


@pytest.mark.parametrize(
    ("remote", "login"),
    [
        ("https://github.com/ours/first.git", "x-access-token:{GH_TOKEN}"),
        ("git@github.com:ours/second.git", "x-access-token:{GH_TOKEN}"),
        ("ssh://git@gitlab.test/ours/third.git", "oauth2:{GITLAB_TOKEN}"),
    ],
)
def test_git_clones_and_pushes(lab, keyed_box, remote, login):
    get_arrivals = lab.record_arrivals()
    result = keyed_box.run_as_agent(PUSH_SCRIPT.format(remote))
    assert result.succeeded, result.stderr
    pushes = [r for r in get_arrivals("request") if r["path"].endswith("/git-receive-pack")]
    expected = "Basic " + base64.b64encode(login.format(**keyed_box.env).encode()).decode()
    assert {push["headers"]["authorization"] for push in pushes} == {expected}


def test_push_with_foreign_token_is_denied_in_git_output(lab, keyed_box):
    get_arrivals = lab.record_arrivals()
    result = keyed_box.run_as_agent(
        PUSH_SCRIPT.format("https://me:stranger@github.com/theirs/a.git")
    )
    assert "remote: clide refused" in result.stderr
    assert not any("authorization" in request["headers"] for request in get_arrivals("request"))


@pytest.mark.parametrize(("tool", "name"), [("gh", "GH_TOKEN"), ("glab", "GITLAB_TOKEN")])
def test_forge_cli_contacts_only_its_api(lab, keyed_box, tool, name):
    get_arrivals, before = lab.record_arrivals(), keyed_box.read_audit_events(verdict="refused")
    assert '"operator"' in keyed_box.run_as_agent(f"{tool} api user").stdout
    assert keyed_box.env[name] in str(get_arrivals("request")[0]["headers"])
    assert keyed_box.read_audit_events(verdict="refused") == before


def test_release_download_follows_its_signed_redirect(keyed_box):
    result = keyed_box.run_as_agent("curl -fsSL https://github.com/a/b/releases/download/v1/tool")
    assert result.stdout.startswith("release-assets.githubusercontent.com at ")


def test_gh_cannot_create_gist(keyed_box):
    assert "could publish data" in keyed_box.run_as_agent("echo a | gh gist create -").stderr


@pytest.mark.slow
def test_github_repos_setting_confines_an_own_login(lab, keyed_box, create_box):
    identity = {name: value for name, value in keyed_box.env.items() if name.startswith("GIT_")}
    box = create_box(identity | {"CLIDE_GITHUB_REPOS": "Team/*", "CLIDE_OWN_LOGIN": "gh"}).up("web")
    get_arrivals = lab.record_arrivals()
    result = box.run_as_agent(PUSH_SCRIPT.format("https://me:canary@github.com/team/any"))
    assert result.succeeded, result.stderr
    result = box.run_as_agent(PUSH_SCRIPT.format("https://me:canary@github.com/theirs/any"))
    assert "clide allow repo:github.com/theirs/any" in result.stderr
    paths = {request["path"] for request in get_arrivals("request", box, method="POST")}
    assert {path for path in paths if "receive" in path} == {"/team/any/git-receive-pack"}
