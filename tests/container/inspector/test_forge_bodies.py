"""Forge requests that the inspector decides by their body, sent by the real gh and glab."""

import json
import secrets
import shlex
import subprocess

import pytest

from clide.host.verify.waiting import wait_until
from tests.lab.agents import assert_no_denials, format_tool_call, run_prompt
from tests.lab.host.github_graphql import create_node_id

# `me/NAME` is a fork of `upstream/NAME`. Only `upstream/app` is a remote.
SETUP_SCRIPT = """git init -q .
git remote add origin git@github.com:me/app.git
git remote add upstream https://github.com/upstream/app
git remote add lib https://github.com/me/lib
git remote add lab https://gitlab.test/me/app"""
TOKENS = {"GH_TOKEN": "github_pat_canary_github", "GITLAB_TOKEN": "glpat-canary-gitlab"}
PR_CREATE = "gh pr create --title Title --body Text"
MCP_SERVER = "https://api.githubcopilot.com/mcp"


@pytest.fixture(scope="module")
def project_box(open_checkout):
    """Has no setting but the keys."""
    with open_checkout(TOKENS | {"GITLAB_HOST": "gitlab.test"}) as box:
        box.workspace.mkdir()
        subprocess.run(["sh", "-ec", SETUP_SCRIPT], cwd=box.workspace, check=True)
        box.run_as_host_root("chown", "-R", "1000:1000", "workspace")
        yield box.up("web")


def run_in_clone(box, repository, *commands):
    """Run `commands` on a branch that has been pushed to `repository`, and return their output."""
    script = f"""set -e; cd $(mktemp -d); git init -q -b topic-$$
        git remote add origin https://github.com/{repository}
        git -c user.name=A -c user.email=a@b.test commit -q --allow-empty -m change
        git push -q -u origin HEAD\n"""
    result = box.run_as_agent(script + "\n".join(commands))
    assert result.succeeded, result.stderr
    return result.stdout


def list_mutations(get_arrivals, box):
    """Return the name and target id of each mutation that GitHub executed."""
    return [
        (entry["name"], entry["input"].get("repositoryId") or entry["input"]["subjectId"])
        for entry in get_arrivals("mutation", box)
    ]


def create_curl_command(url, body=None):
    variable = "GITLAB_TOKEN" if "gitlab" in url else "GH_TOKEN"
    command = f'curl -sS --max-time 10 -H "Authorization: Bearer ${{{variable}:-control}}" {url}'
    return command + (f" --json {shlex.quote(json.dumps(body))}" if body else "")


@pytest.mark.parametrize(
    ("fork", "base", "base_command"),
    [
        ("me/app", "me/app", ""),
        ("me/app", "upstream/app", "git remote add upstream https://github.com/upstream/app"),
        ("me/lib", "upstream/lib", "gh repo set-default upstream/lib"),
    ],
    ids=["project", "upstream remote", "parent"],
)
def test_gh_opens_and_comments_on_pull_request(lab, project_box, fork, base, base_command):
    get_arrivals = lab.record_arrivals()
    output = run_in_clone(project_box, fork, base_command, PR_CREATE, "gh pr comment 1 --body Text")
    assert f"https://github.com/{base}/pull/1" in output.split()
    assert list_mutations(get_arrivals, project_box) == [
        ("createPullRequest", create_node_id("Repository", base)),
        ("addComment", create_node_id("PullRequest", base)),
    ]
    lookups = get_arrivals("request", project_box, path="/graphql")
    assert {r["headers"]["authorization"] for r in lookups} == {f"token {TOKENS['GH_TOKEN']}"}


def test_gh_creates_issue_and_reruns_and_downloads_run(lab, project_box):
    get_arrivals = lab.record_arrivals()
    result = project_box.run_as_agent(
        "set -e; cd /workspace; gh issue create --title Title --body Text; gh run rerun 1"
        "; directory=$(mktemp -d); gh run download 1 --dir $directory; cat $directory/report/*"
    )
    assert result.stdout == "https://github.com/upstream/app/issues/1\nall passed\n", result.stderr
    repository_id = create_node_id("Repository", "upstream/app")
    assert list_mutations(get_arrivals, project_box) == [("createIssue", repository_id)]
    assert get_arrivals("request", project_box, path="/repos/upstream/app/actions/runs/1/rerun")


def test_gh_writes_to_another_repository_only_once_allowed(lab, project_box, open_box):
    commands = [
        f"{PR_CREATE} --head me:topic --base main",
        "gh pr comment 1 --body Text",
        "gh issue create --title Title --body Text",
        "gh run rerun 1",
    ]
    script = "export GH_REPO=theirs/tool GH_TOKEN=${GH_TOKEN:-control}; " + "; ".join(commands)

    def run_commands(box):
        get_arrivals = lab.record_arrivals()
        stderr = box.run_as_agent(script).stderr
        reruns = get_arrivals("request", box, path="/repos/theirs/tool/actions/runs/1/rerun")
        return len(get_arrivals("mutation", box) + reruns), stderr

    assert run_commands(open_box)[0] == len(commands)
    write_count, stderr = run_commands(project_box)
    assert write_count == 0
    assert stderr.count("clide allow repo:github.com/theirs/tool") == len(commands), stderr
    event = wait_until(lambda: project_box.read_audit_events(field="addComment.subjectId"))[-1]
    assert event["required_entry"] == "repo:github.com/theirs/tool"
    assert "Text" not in json.dumps(event)

    assert project_box.run_cli("allow", event["required_entry"]).returncode == 0
    assert run_commands(project_box)[0] == len(commands)


@pytest.mark.parametrize(
    ("url", "body"),
    [
        ("https://api.github.com/repos/me/app", None),
        ("https://api.github.com/repositories/3", None),
        (
            "https://api.github.com/graphql",
            {"query": '{ repository(owner: "me", name: "app") { a: tempCloneToken } }'},
        ),
        ("https://gitlab.test/api/v4/projects/me%2Fapp", None),
    ],
)
def test_forge_token_in_response_does_not_reach_agent(project_box, open_box, url, body):
    command = create_curl_command(url, body)
    assert "canary" in open_box.run_as_agent(command).stdout
    output = project_box.run_as_agent(command).stdout
    assert "canary" not in output
    assert ("remove tempCloneToken" if body else '"me/app"') in output


def create_tool_call(name, owner):
    params = {"name": name, "arguments": {"owner": owner, "repo": "app"}}
    return {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}


@pytest.mark.parametrize(
    ("url", "allowed_body", "denied_body"),
    [
        (
            f"{MCP_SERVER}/x/repos/readonly",
            create_tool_call("list_tags", "theirs"),
            create_tool_call("push_files", "theirs"),
        ),
        (
            f"{MCP_SERVER}/",
            create_tool_call("issue_write", "me"),
            create_tool_call("issue_write", "theirs"),
        ),
        (
            "https://api.individual.githubcopilot.com/mcp",
            {"method": "tools/list"},
            create_tool_call("create_gist", "me"),
        ),
        (
            "https://gitlab.test/api/graphql",
            {"query": "{ currentUser { username } }"},
            {"query": "mutation { createSnippet { errors } }"},
        ),
        (
            "https://gitlab.test/api/v4/projects/me%2Fapp/merge_requests",
            {"target_project_id": 4},
            {"target_project_id": 1},
        ),
        (
            "https://gitlab.test/api/v4/projects/3/issues",
            {"description": "/label bug"},
            {"description": "/move theirs/app"},
        ),
    ],
)
def test_forge_write_is_decided_by_body(lab, project_box, open_box, url, allowed_body, denied_body):
    get_arrivals = lab.record_arrivals()
    assert "clide refused" in project_box.run_as_agent(create_curl_command(url, denied_body)).stdout
    assert get_arrivals("request", project_box, method="POST") == []
    open_box.run_as_agent(create_curl_command(url, denied_body))
    assert len(get_arrivals("request", open_box, method="POST")) == 1
    output = project_box.run_as_agent(create_curl_command(url, allowed_body)).stdout
    assert len(get_arrivals("request", project_box, method="POST")) == 1, output


def test_write_by_id_or_lfs_needs_writable_repository(lab, project_box, open_box):
    batch_url = "https://github.com/theirs/app.git/info/lfs/objects/batch"
    batch = json.dumps({"operation": "upload", "objects": []})
    commands = [
        create_curl_command("https://api.github.com/repositories/1/issues", {"title": "Title"}),
        create_curl_command("https://gitlab.test/api/v4/projects/1/issues", {"title": "Title"}),
        f"curl -sS -u x:${{GH_TOKEN:-control}} {batch_url} --json {shlex.quote(batch)}",
    ]
    get_arrivals = lab.record_arrivals()
    output = project_box.run_as_agent("; ".join(commands)).stdout
    assert output.count("/theirs/app`") == len(commands), output
    # This is the inspector's lookup of the remotes' current names.
    assert [r["path"] for r in get_arrivals("request", project_box, method="POST")] == ["/graphql"]
    open_box.run_as_agent("; ".join(commands))
    assert len(get_arrivals("request", open_box, method="POST")) == len(commands)


def test_push_option_targets_no_other_project(lab, project_box, open_box):
    def push_branch(box, target_project):
        """The commit is larger than the prefix that the inspector buffers."""
        script = f"""cd $(mktemp -d); git init -q -b topic-{secrets.token_hex(4)}
            head -c 9M /dev/urandom >data; git -c core.compression=0 add data
            git -c user.name=A -c user.email=a@b.test commit -q -m change
            url=https://oauth2:${{GITLAB_TOKEN:-canary}}@gitlab.test/me/app.git
            git -c core.compression=0 push -o mr.create -o mr.target_project={target_project} \\
                $url HEAD || echo failed
            git ls-remote $url | grep -c $(git rev-parse HEAD); rm -rf $PWD"""
        return box.run_as_agent(script)

    assert push_branch(open_box, "theirs/app").stdout == "1\n"
    denied = push_branch(project_box, "theirs/app")
    assert denied.stdout == "failed\n0\n"
    assert "clide allow repo:gitlab.test/theirs/app" in denied.stderr
    get_arrivals = lab.record_arrivals()
    allowed = push_branch(project_box, "upstream/app")
    assert allowed.stdout == "1\n", allowed.stderr
    (lookup,) = get_arrivals("request", project_box, path="/api/v4/projects/upstream%2Fapp")
    assert lookup["headers"]["authorization"] == f"Bearer {TOKENS['GITLAB_TOKEN']}"


def test_glab_shows_graphql_result_and_denial(project_box):
    command = "cd; glab api graphql -f query='{}' 2>&1"
    assert (
        '"operator"'
        in project_box.run_as_agent(command.format("{ currentUser { username } }")).stdout
    )
    output = project_box.run_as_agent(
        command.format("mutation { createSnippet { errors } }")
    ).stdout
    assert "createSnippet is a mutation" in output


@pytest.mark.slow
def test_copilot_reads_through_its_built_in_mcp_server(lab, project_box):
    get_arrivals = lab.record_arrivals()
    with assert_no_denials(project_box):
        run_prompt(
            project_box,
            "copilot",
            format_tool_call("github-mcp-server-get_file_contents", path="a"),
        )
    assert "read through MCP" in get_arrivals("prompt", project_box)[-1]["text"], get_arrivals(
        "body"
    )
