"""Which mutations reach GitHub."""

import json

import pytest

from clide.policy import reasons
from clide.services.inspector.messages import DenialError
from tests.lab.forge_handlers import FakeGateway, create_request, create_response
from tests.lab.host.github_graphql import create_node_id

RULE = "POST:api.github.com/graphql"
ZERO_OID = "0" * 40
OUR_REPOSITORY = create_node_id("Repository", "ours/app")
OUR_ISSUE = create_node_id("Issue", "ours/app")
THEIR_REPOSITORY = create_node_id("Repository", "theirs/app")
THEIR_ISSUE = create_node_id("Issue", "theirs/app")
FORK = create_node_id("Repository", "me/app")
PARENT = create_node_id("Repository", "upstream/app")
PARENT_PULL_REQUEST = create_node_id("PullRequest", "upstream/app")


def send_query(query, variables=None, gateway=None, headers=None):
    envelope = {"query": query, "variables": variables}
    request = create_request("api.github.com/graphql", envelope, headers=headers)
    return (gateway or FakeGateway()).inspect("github_graphql", request)


def send_mutation(name, fields, gateway=None, headers=None):
    query = f"mutation($input: Input!) {{ {name}(input: $input) {{ clientMutationId }} }}"
    return send_query(query, {"input": fields}, gateway, headers)


def get_denial(name, fields, gateway=None):
    with pytest.raises(DenialError) as denial:
        send_mutation(name, fields, gateway)
    return denial.value


def test_query_passes_without_subrequest():
    gateway = FakeGateway()
    assert send_query('{ repository(owner: "theirs", name: "a") { id } }', None, gateway) is None
    assert gateway.subrequests == []


@pytest.mark.parametrize(
    ("name", "key", "type_name"),
    [
        ("createIssue", "repositoryId", "Repository"),
        ("addComment", "subjectId", "Issue"),
        ("mergePullRequest", "pullRequestId", "PullRequest"),
        ("updateIssueComment", "id", "IssueComment"),
        ("resolveReviewThread", "threadId", "PullRequestReviewThread"),
        ("updateDiscussionComment", "commentId", "DiscussionComment"),
        ("deleteLinkedBranch", "linkedBranchId", "LinkedBranch"),
        ("deleteRef", "refId", "Ref"),
        ("updateLabel", "id", "Label"),
        ("addReaction", "subjectId", "Release"),
        ("rerequestCheckSuite", "checkSuiteId", "CheckSuite"),
    ],
)
def test_mutation_needs_writable_repository(name, key, type_name):
    assert send_mutation(name, {key: create_node_id(type_name, "Ours/App")}) is None
    fields = {key: create_node_id(type_name, "theirs/app")}
    denial = get_denial(name, fields)
    assert (denial.reason, denial.field) == (reasons.OTHER_REPOSITORY, f"{name}.{key}")
    assert denial.required_entry == "repo:github.com/theirs/app"
    assert "`clide allow repo:github.com/theirs/app`" in str(denial)
    assert send_mutation(name, fields, FakeGateway(denial.required_entry)) is None


@pytest.mark.parametrize(
    ("name", "fields"),
    [
        ("transferIssue", {"issueId": OUR_ISSUE, "repositoryId": THEIR_REPOSITORY}),
        ("createIssue", {"repositoryId": OUR_REPOSITORY, "parentIssueId": THEIR_ISSUE}),
        ("createLinkedBranch", {"issueId": OUR_ISSUE, "repositoryId": THEIR_REPOSITORY}),
        ("createPullRequest", {"repositoryId": FORK, "headRepositoryId": THEIR_REPOSITORY}),
        ("addSubIssue", {"issueId": OUR_ISSUE, "subIssueId": THEIR_ISSUE}),
        (
            "addSubIssue",
            {"issueId": OUR_ISSUE, "subIssueUrl": "https://github.com/theirs/app/issues/1"},
        ),
        (
            "addCloseIssueReferences",
            {"issueId": OUR_ISSUE, "pullRequestIds": [OUR_ISSUE, THEIR_ISSUE]},
        ),
        ("updateIssue", {"id": OUR_ISSUE, "stateInput": {"duplicateIssueId": THEIR_ISSUE}}),
        (
            "updateIssue",
            {"id": OUR_ISSUE, "agentAssignment": {"targetRepositoryId": THEIR_REPOSITORY}},
        ),
        ("createCommitOnBranch", {"branch": {"repositoryNameWithOwner": "Theirs/App"}}),
        (
            "createCommitOnBranch",
            {
                "branch": {
                    "repositoryNameWithOwner": "ours/app",
                    "id": create_node_id("Ref", "theirs/app"),
                }
            },
        ),
        (
            "updatePullRequestBranch",
            {"pullRequestId": create_node_id("PullRequest", "ours/app", 2)},
        ),
    ],
)
def test_secondary_target_needs_writable_repository(name, fields):
    assert get_denial(name, fields).required_entry == "repo:github.com/theirs/app"
    assert send_mutation(name, fields, FakeGateway("repo:github.com/theirs/app")) is None


def test_every_mutation_of_a_request_is_checked():
    query = "mutation($a: ID!, $b: ID!) { %s %s }"
    comments = tuple(f"{key}: addComment(input: {{subjectId: ${key}}}) {{ x }}" for key in "ab")
    assert send_query(query % comments, {"a": OUR_ISSUE, "b": OUR_ISSUE}) is None
    with pytest.raises(DenialError, match="theirs/app"):
        send_query(query % comments, {"a": OUR_ISSUE, "b": THEIR_ISSUE})


@pytest.mark.parametrize(
    ("name", "fields", "field"),
    [
        ("createRepository", {"name": "a"}, "createRepository"),
        ("updateRepository", {"repositoryId": OUR_REPOSITORY}, "updateRepository"),
        ("changeUserStatus", {"message": "a"}, "changeUserStatus"),
        ("addProjectV2ItemById", {"contentId": OUR_ISSUE}, "addProjectV2ItemById"),
        ("createIssue", {"repositoryId": FORK, "projectV2Ids": ["P"]}, "createIssue.projectV2Ids"),
        ("createIssue", {"repositoryId": FORK, "futureUrl": "a"}, "createIssue.futureUrl"),
        ("deleteRef", {"refId": create_node_id("Ref", "ours/app", "main")}, "deleteRef.refId"),
        (
            "updateRefs",
            {"repositoryId": FORK, "refUpdates": {"name": "refs/heads/main", "afterOid": ZERO_OID}},
            "updateRefs.repositoryId",
        ),
    ],
)
def test_unlisted_write_needs_request_rule(name, fields, field):
    denial = get_denial(name, fields)
    assert (denial.reason, denial.field) == (reasons.WRITE_NOT_LISTED, field)
    assert str(denial).endswith(RULE)
    assert send_mutation(name, fields, FakeGateway(RULE)) is None


def test_update_refs_may_move_default_branch_and_delete_another():
    updates = [
        {"name": "refs/heads/main", "afterOid": "a" * 40},
        {"name": "refs/heads/topic", "afterOid": ZERO_OID},
    ]
    assert send_mutation("updateRefs", {"repositoryId": FORK, "refUpdates": updates}) is None


def test_request_rule_allows_any_repository_but_no_credential():
    assert send_mutation("addComment", {"subjectId": THEIR_ISSUE}, FakeGateway(RULE)) is None
    for query in ("{ a { tempCloneToken } }", "mutation { regenerateVerifiableDomainToken { a } }"):
        with pytest.raises(DenialError, match="credential"):
            send_query(query, None, FakeGateway(RULE))


def test_deny_entry_takes_precedence_over_request_rule():
    gateway = FakeGateway(f"{RULE} !repo:github.com/theirs/app")
    assert send_mutation("createRepository", {"name": "a", "ownerId": "U"}, gateway) is None
    assert send_mutation("createIssue", {"repositoryId": PARENT}, gateway) is None
    for name in ("createIssue", "updateRepository"):
        denial = get_denial(name, {"repositoryId": THEIR_REPOSITORY}, gateway)
        assert denial.reason == reasons.OTHER_REPOSITORY


def test_rule_for_another_path_does_not_disable_the_check():
    gateway = FakeGateway("POST:api.github.com/gists GET:api.github.com/*")
    assert get_denial("addComment", {"subjectId": THEIR_ISSUE}, gateway).required_entry


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"subjectId": None},
        {"subjectId": 1},
        {"subjectId": "unknown"},
        {"subjectId": f"{OUR_ISSUE}\n"},
        {"subjectId": create_node_id("Gist")},
        {"repositoryNameWithOwner": "ours/../theirs/app"},
        {"subIssueUrl": "https://github.com/ours/app/issues/1/../../../../theirs/app/issues/1"},
    ],
)
def test_denies_target_that_names_no_repository(fields):
    assert get_denial("addComment", fields).reason == reasons.TARGET_UNRESOLVED


@pytest.mark.parametrize(
    ("result", "cause"),
    [
        (create_response({}, 401), "status 401"),
        (create_response({"errors": [{"message": "rate limit exceeded"}]}), "rate limit exceeded"),
        (TimeoutError(), "TimeoutError"),
    ],
)
def test_failed_lookup_is_a_denial(result, cause):
    gateway = FakeGateway()
    gateway.result = result
    denial = get_denial("addComment", {"subjectId": OUR_ISSUE}, gateway)
    assert denial.reason == reasons.TARGET_UNRESOLVED
    assert cause in str(denial)


def test_lookup_has_only_the_ids_and_the_credential():
    gateway = FakeGateway()
    headers = {"authorization": "token placeholder", "if-none-match": "a"}
    send_mutation("addComment", {"subjectId": OUR_ISSUE, "body": "text"}, gateway, headers)
    (lookup,) = gateway.subrequests
    assert json.loads(lookup.body)["variables"] == {"ids": [OUR_ISSUE]}
    assert set(lookup.headers) == {"host", "authorization", "accept", "content-type"}


@pytest.mark.parametrize(
    ("name", "fields"),
    [
        ("createPullRequest", {"repositoryId": PARENT, "headRefName": "Me:topic"}),
        (
            "createPullRequest",
            {"repositoryId": PARENT, "headRefName": "a", "headRepositoryId": FORK},
        ),
        ("addComment", {"subjectId": PARENT_PULL_REQUEST}),
        ("updatePullRequestBranch", {"pullRequestId": PARENT_PULL_REQUEST}),
        ("updateIssueComment", {"id": create_node_id("IssueComment", "upstream/app")}),
    ],
)
def test_parent_accepts_pull_request_from_recorded_fork(name, fields):
    assert send_mutation(name, fields) is None
    gateway = FakeGateway("!repo:github.com/upstream/app")
    assert get_denial(name, fields, gateway).reason == reasons.OTHER_REPOSITORY


@pytest.mark.parametrize(
    ("name", "fields"),
    [
        ("createPullRequest", {"repositoryId": PARENT, "headRefName": "topic"}),
        ("createPullRequest", {"repositoryId": PARENT, "headRefName": "theirs:topic"}),
        (
            "createPullRequest",
            {"repositoryId": PARENT, "headRefName": "theirs:a", "headRepositoryId": FORK},
        ),
        ("createIssue", {"repositoryId": PARENT}),
        ("mergePullRequest", {"pullRequestId": PARENT_PULL_REQUEST}),
        ("addComment", {"subjectId": create_node_id("Issue", "upstream/app")}),
        ("addComment", {"subjectId": create_node_id("PullRequest", "upstream/app", 2)}),
        ("addComment", {"subjectId": create_node_id("PullRequest", "upstream/app", 3)}),
    ],
)
def test_parent_accepts_no_other_write(name, fields):
    assert get_denial(name, fields).required_entry == "repo:github.com/upstream/app"


def test_allowed_fork_that_is_not_a_remote_does_not_open_its_parent():
    fields = {"repositoryId": create_node_id("Repository", "upstream/lib"), "headRefName": "me:a"}
    denial = get_denial("createPullRequest", fields, FakeGateway("repo:github.com/me/lib"))
    assert denial.required_entry == "repo:github.com/upstream/lib"


def test_renamed_remote_is_writable_under_its_current_name():
    assert send_mutation("addComment", {"subjectId": create_node_id("Issue", "me/new")}) is None


@pytest.mark.parametrize(
    ("mutation_count", "fields", "expected"),
    [
        (100, {"body": "x" * 11_000}, "repeated uses of its variables"),
        (11, {"repositoryId": [OUR_REPOSITORY] * 100}, "over 1000 targets"),
        (1, {"refUpdates": [{}] * 1001}, "over 1000 items"),
    ],
    ids=["variables", "targets", "refUpdates"],
)
def test_evaluation_work_is_bounded(mutation_count, fields, expected):
    selections = (f"m{index}: updateRefs(input: $i) {{ x }}" for index in range(mutation_count))
    query = f"mutation($i: Input!) {{ {' '.join(selections)} }}"
    assert send_query(query, {"i": {"repositoryId": OUR_REPOSITORY}}) is None
    with pytest.raises(DenialError, match=expected):
        send_query(query, {"i": {"repositoryId": OUR_REPOSITORY} | fields})
