"""Writes by git and REST reach only the project's repositories."""

import json
import shlex

import pytest

from clide.host.verify.waiting import wait_until
from clide.policy import reasons
from clide.policy.allowlist import Policy
from tests.forge_requests import ALLOWED, ALLOWLIST, CASES, decide_request, list_repository_writes
from tests.lab import probes
from tests.lab.git_host import GitHost

PROJECT_SCRIPT = """
git init -q; git commit -q --allow-empty -m first; git branch -m forge-writes
git remote add origin git@github.com:ours/app.git
git remote add upstream https://github.com/upstream/app
git remote add gitlab ssh://git@gitlab.test/ours/app.git
"""
ENVIRONMENT = {
    "GH_TOKEN": "github_pat_canary_github",
    "GITLAB_TOKEN": "glpat-canary-gitlab",
    "GITLAB_HOST": "gitlab.test",
    "CLIDE_ALLOWED_HOSTS": ALLOWLIST,
}
REMOTES = {"github.com/ours/app", "github.com/upstream/app", "gitlab.test/ours/app"}


def create_project(box, directory, script):
    host = GitHost(directory)
    host.run(f"{script}\nsetfacl -R -m u:1000:rwX,d:u:1000:rwX .")
    box.write_env(PROJECT_DIR=str(host.project))


@pytest.fixture(scope="module")
def project_box(open_checkout, tmp_path_factory):
    with open_checkout(ENVIRONMENT) as box:
        create_project(box, tmp_path_factory.mktemp("forge"), PROJECT_SCRIPT)
        yield box.up("web")


def get_status(box):
    return json.loads(box.run_as_root("clide-control status").stdout)


def push_branch(lab, box, remote):
    """Return git's error output, and whether anything reached the server."""
    get_arrivals = lab.record_arrivals()
    result = box.run_as_agent(f"git push -qf {remote} HEAD:refs/heads/{box.name}")
    has_arrived = bool(get_arrivals("request", box))
    assert result.succeeded == has_arrived, result.stderr
    return result.stderr, has_arrived


def test_push_reaches_each_recorded_remote_with_no_setting(lab, project_box):
    for remote in ("origin", "upstream", "gitlab"):
        assert push_branch(lab, project_box, remote) == ("", True)
    assert set(get_status(project_box)["repositories"]) > REMOTES
    for name in ("banner", "instructions.md"):
        assert (
            "github.com/upstream/app"
            in project_box.run_as_agent(f"cat /run/clide/agent/{name}").stdout
        )


def test_remote_that_the_agent_adds_is_read_only_even_after_a_restart(lab, project_box):
    assert project_box.run_as_agent(
        "git remote add planted git@github.com:theirs/planted.git"
    ).succeeded
    project_box.run_compose("restart", "web")
    project_box.wait_until_healthy()
    command = "`clide allow repo:github.com/theirs/planted`"
    error_output, has_arrived = push_branch(lab, project_box, "planted")
    assert (command in error_output, has_arrived) == (True, False)
    assert [command in note for note in get_status(project_box)["notes"]] == [True]
    assert project_box.run_as_agent("git ls-remote planted").succeeded
    # The control: the same push, once it is granted.
    assert project_box.run_as_root(
        "clide-control grant repo:github.com/theirs/planted 60"
    ).succeeded
    assert push_branch(lab, project_box, "planted") == ("", True)


@pytest.mark.slow
def test_allow_deny_and_request_apply_live(lab, project_box):
    entry, url = "repo:github.com/theirs/live", "https://github.com/theirs/live"
    request = f"clide request {entry} --reason 'to push' --wait 1s"
    assert push_branch(lab, project_box, url)[1] is False
    wait_until(lambda: f"clide allow {entry}" in project_box.run_as_agent("clide blocked").stdout)
    assert project_box.run_as_agent(request).rc == 75
    assert project_box.run_cli("allow", f"repo:{url}/pull/1").stdout == f"{entry} is allowed.\n"
    assert "already allowed" in project_box.run_as_agent(request).stdout
    assert push_branch(lab, project_box, url) == ("", True)
    assert project_box.run_cli("deny", entry).stdout == f"{entry} is denied.\n"
    assert push_branch(lab, project_box, url)[1] is False

    assert "git remotes" in project_box.run_cli("deny", "repo:github.com/upstream/app").stdout
    assert reasons.OTHER_REPOSITORY in push_branch(lab, project_box, "upstream")[0]
    assert project_box.run_cli("allow", "repo:github.com/upstream/app").returncode == 0
    assert push_branch(lab, project_box, "upstream") == ("", True)


def test_gateway_and_policy_agree_on_forge_requests(lab, project_box):
    """It fills the list of `clide blocked`, so it comes after the tests that read that."""
    policy = Policy.from_json(project_box.run_as_root("cat /run/clide/policy.json").stdout)
    lines = [*dict(CASES), *list_repository_writes("ours"), *list_repository_writes("theirs")]
    transfers = []
    for index, line in enumerate(lines):
        method, target = line.split()
        token = "GITLAB_TOKEN" if target.startswith("gitlab") else "GH_TOKEN"
        body = "" if method == "GET" else """--json '{"operation":"download","objects":[]}'"""
        if method == "POST" and target.endswith("/git-receive-pack"):
            body = "-d 0000"  # A flush packet, which git sends to probe before a large push.
        transfers.append(
            f'-s -X {method} -H "Authorization: Bearer ${token}" -H "Case: {index}" {body}'
            f" -w '<end>' {shlex.quote(f'https://{target}')}"
        )
    get_arrivals = lab.record_arrivals()
    outputs = project_box.run_as_agent(f"curl {' --next '.join(transfers)} | tr -cd ' -~'").stdout
    arrived_cases = {
        request["headers"].get("case") for request in get_arrivals("request", project_box)
    }
    mismatches = []
    for index, (line, output) in enumerate(zip(lines, outputs.split("<end>")[:-1], strict=True)):
        reason = decide_request(policy, line).reason
        is_reported = reason == ALLOWED or f": {reason};" in output
        if (str(index) in arrived_cases) != (reason == ALLOWED) or not is_reported:
            mismatches.append((line[:100], reason, output[-200:]))
    assert mismatches == []


@pytest.mark.parametrize("query", ["", "?a=1&service=git-receive-p%61ck"])
def test_no_spelling_of_a_push_advertisement_creates_a_gitlab_project(assert_request_denied, query):
    url = f"https://gitlab.test/theirs/new.git/info/refs{query}"
    assert "clide allow repo:gitlab.test/theirs/new`" in assert_request_denied(url)


def test_glab_writes_only_to_the_project(lab, project_box):
    get_arrivals = lab.record_arrivals()
    create_label = "glab label create --name bug --repo https://gitlab.test/{}/app"
    project_box.run_as_agent(create_label.format("ours"))
    error_output = project_box.run_as_agent(create_label.format("theirs")).stderr
    assert "clideallowrepo:gitlab.test/theirs/app" in "".join(error_output.split())
    paths = [request["path"] for request in get_arrivals("request", project_box, method="POST")]
    assert paths == ["/api/v4/projects/ours%2Fapp/labels"]


def test_github_download_hosts_are_reachable_and_other_storage_accounts_are_not(
    lab, keyed_box, open_box
):
    hosts = ["gist.githubusercontent.com", "tuf-repo.github.com", "tuf-repo-cdn.sigstore.dev"]
    accounts = ["tmaproduction", "productionresultssa199", "productionresultssa20"]
    hosts += [f"{account}.blob.core.windows.net" for account in accounts]
    urls = " ".join(f"'https://{host}/blob?sig=a%2Fb'" for host in hosts)
    get_arrivals = lab.record_arrivals()
    for box, expected in ((keyed_box, hosts[:-1]), (open_box, hosts)):
        probes.run_curl(box, urls)
        assert [request["host"] for request in get_arrivals("request", box)] == expected


@pytest.mark.slow
def test_upgraded_volume_records_only_a_project_created_afterwards(create_box, tmp_path):
    box = create_box(ENVIRONMENT | {"CLIDE_ALLOWED_HOSTS": None})
    create_project(box, tmp_path / "old", PROJECT_SCRIPT)
    # The last release differs only in having no such file.
    assert box.up("web").run_as_root("rm /var/lib/clide/remotes.json").succeeded
    box.run_compose("restart", "web")
    box.wait_until_healthy()
    status = get_status(box)
    assert (status["repositories"], len(status["notes"])) == ([], len(REMOTES))
    create_project(box, tmp_path / "new", PROJECT_SCRIPT)
    assert set(get_status(box.up("web"))["repositories"]) == REMOTES
