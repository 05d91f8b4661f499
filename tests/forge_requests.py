"""Requests to GitHub and GitLab with their expected verdicts, for the policy and the gateway."""

import re
from ipaddress import ip_address

from clide.catalog.providers import load_providers
from clide.policy.entry import HTTPS
from clide.policy.reasons import (
    AMBIGUOUS,
    CREATES_CREDENTIAL,
    OTHER_REPOSITORY,
    PUBLISHES,
    REQUEST_NOT_LISTED,
    WRITE_NOT_LISTED,
)

ALLOWED = "listed"
# In addition to github.com/ours/app and gitlab.test/ours/app, which are remotes.
ALLOWLIST = """
    repo:github.com/team/* !repo:github.com/team/secret repo:gitlab.test/group/*
    repo:gitlab.test/ours/my.app POST:api.github.com/repos/ours/app/deployments
    POST:api.github.com/repos/*/*/milestones POST:github.com/lifted/app.git/git-receive-pack
"""
_REPOS, _PROJECTS = "api.github.com/repos", "gitlab.test/api/v4/projects"
_STORAGE = "productionresultssa0.blob.core.windows.net"
REQUESTS_BY_VERDICT = {
    ALLOWED: [
        f"GET {_REPOS}/theirs/app/hooks",
        f"GET {_REPOS}/theirs/app/contents/info/refs",
        f"POST {_REPOS}/OURS/App/issues",
        f"POST {_REPOS}/team/any/pulls",
        f"POST {_REPOS}/team/secret2/pulls",
        f"DELETE {_REPOS}/ours/app/git/refs/heads/fix/typo",
        f"DELETE {_REPOS}/ours/app/labels/area%2Fdocs",
        f"POST {_REPOS}/ours/app/deployments",
        f"POST {_REPOS}/theirs/app/milestones",
        "POST api.github.com/markdown",
        "POST github.com/ours/app.wiki.git/git-receive-pack",
        "POST github.com/lifted/app.git/git-receive-pack",
        "POST github.com/theirs/app.git/git-upload-pack",
        "POST github.com/theirs/app.git/info/lfs/objects/batch",
        "POST gitlab.test/theirs/subgroup/app.git/git-upload-pack",
        "POST gitlab.test/group/subgroup/app.git/git-receive-pack",
        f"POST {_PROJECTS}/group%2fsubgroup%2Fapp/issues",
        f"POST {_PROJECTS}/ours%2Fmy%2Eapp/issues",
        f"GET {_STORAGE}/actions-results/artifact.zip",
    ],
    OTHER_REPOSITORY: [
        f"POST {_REPOS}/ours/app2/issues",
        f"POST {_REPOS}/ours2/app/issues",
        f"POST {_REPOS}/teammate/app/issues",
        f"POST {_REPOS}/group/app/issues",
        f"POST {_REPOS}/team/secret/issues",
        f"POST {_REPOS}/team/SECRET.git/issues",
        f"POST {_REPOS}/team/secret/milestones",
        f"PUT {_REPOS}/theirs/app/contents/repos/ours/app/contents/a",
        "POST github.com/theirs/app.wiki.git/git-receive-pack",
        "POST github.com/team/secret.wiki.git/git-receive-pack",
        "POST gitlab.test/ours/app/nested.git/git-receive-pack",
        "POST gitlab.test/theirs/ours/app.git/git-receive-pack",
        "POST gitlab.test/snippets/1.git/git-receive-pack",
        f"POST {_PROJECTS}/ours%2Fapp%2Fnested/issues",
        f"POST {_PROJECTS}/team%2Fapp/issues",
        f"POST {_PROJECTS}/theirs%2Fapp/repository/files/git-upload-pack",
    ],
    WRITE_NOT_LISTED: [
        f"PATCH {_REPOS}/ours/app",
        f"DELETE {_REPOS}/ours/app",
        f"PUT {_REPOS}/ours/app/collaborators/stranger",
        f"PATCH {_REPOS}/ours/app/invitations/1",
        f"POST {_REPOS}/ours/app/hooks",
        f"POST {_REPOS}/ours/app/pages",
        f"PUT {_REPOS}/ours/app/actions/secrets/A",
        f"POST {_REPOS}/ours/app/branches/main/rename",
        f"POST {_REPOS}/ours/app/actions/runs/1/approve",
        f"POST {_REPOS}/ours%2Fapp/issues/issues/1",
        f"POST {_REPOS}/team/%73ecret/issues",
        f"POST {_REPOS}/ours/app/hooks;/issues",
        f"POST {_REPOS}/ours/app/hooks%3F/issues",
        "POST api.github.com/repositories/1/hooks",
        "POST api.github.com/orgs/ours/invitations",
        "PATCH api.github.com/user",
        "PUT api.github.com/user/starred/theirs/app",
        "POST api.github.com/agents/repos/ours/app/tasks",
        "POST uploads.github.com/user-attachments/assets",
        "POST github.com/ours/app/settings/set_visibility",
        "POST github.com/theirs/app/issues/new/git-upload-pack",
        f"PUT {_PROJECTS}/ours%2Fapp",
        f"DELETE {_PROJECTS}/ours%2Fapp",
        f"PUT {_PROJECTS}/ours%2Fapp%2Fissues%2F1",
        f"POST {_PROJECTS}/ours%2Fapp/remote_mirrors",
        f"POST {_PROJECTS}/ours%2Fapp/members",
        f"POST {_PROJECTS}/ours%2Fapp/invitations",
        f"POST {_PROJECTS}/ours%2Fapp/share",
        f"POST {_PROJECTS}/ours%2Fapp/hooks",
        f"POST {_PROJECTS}/ours%2Fapp/export",
        f"POST {_PROJECTS}/ours%2Fapp/variables",
        f"PUT {_PROJECTS}/ours%2Fapp/transfer",
        f"POST {_PROJECTS}/ours%2Fapp/issues/1/move",
        f"POST {_PROJECTS}/ours%2Fapp/issues/1/clone",
        f"POST {_PROJECTS}/ours%2Fapp/ci/lint",
        f"POST {_PROJECTS}/1/hooks",
        f"POST {_PROJECTS}/1/terraform/state/git-upload-pack",
        "POST gitlab.test/theirs/app/-/create/main/git-upload-pack",
        # Long enough to exhaust PCRE's stack, which the gateway treats as no match.
        f"POST {_PROJECTS}/theirs%2F{'a' * 4000}/hooks",
        f"POST github.com/{'a' * 4000}/app/issues",
    ],
    PUBLISHES: [
        f"POST {_REPOS}/ours/app/transfer",
        f"POST {_REPOS}/ours/app/forks",
        f"GET {_PROJECTS}/1/dependency_proxy/packages/maven/data",
        "GET gitlab.test/theirs/subgroup/app/-/integrations/jira/issues.json",
        "GET gitlab.test/theirs/app/-/error_tracking.json",
    ],
    CREATES_CREDENTIAL: [
        f"POST {_REPOS}/ours/app/keys",
        "POST github.com/login/oauth/access_token",
        "POST gitlab.test/api/v4/code_suggestions/direct_access",
    ],
    AMBIGUOUS: [f"PUT {_REPOS}/ours/app/contents/..%2F..%2F..%2Ftheirs/app/contents/a"],
    REQUEST_NOT_LISTED: [f"PUT {_STORAGE}/actions-results/artifact.zip"],
}
CASES = [(line, verdict) for verdict, lines in REQUESTS_BY_VERDICT.items() for line in lines]


def list_repository_writes(owner):
    """Yield a request to `owner`/app for each listed endpoint whose path names a repository."""
    values = dict.fromkeys(("repository", "project"), f"{owner}/app")
    # In the lab, the head of pull or merge request 2 is in ours/app.
    values |= {"encoded_project": f"{owner}%2Fapp", "id": "2", "name": "a", "path": "a/b"}
    for provider in load_providers("gitlab.test").values():
        for table in provider.repository_writes:
            for prefix in table.prefixes:
                if re.search(r"\{(repository|project|encoded_project)\}", prefix):
                    for methods, _, path in (e.partition(":") for e in table.endpoints):
                        target = (prefix + path).format(**values)
                        yield from (f"{method} {target}" for method in methods.split("|"))


def decide_request(policy, line):
    method, host, path = re.fullmatch(r"(\S+) ([^/]+)(.*)", line).groups()
    return policy.decide_request(method, host, ip_address("198.18.0.1"), HTTPS, path)
