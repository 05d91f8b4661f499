"""The checks on REST and Git LFS bodies, and the redaction of responses."""

import json

import pytest

from clide.policy import reasons
from clide.services.inspector.messages import DenialError
from tests.lab.forge_handlers import FakeGateway, create_request, create_response

PROJECTS = "gitlab.test/api/v4/projects"
OUR_PROJECT = f"{PROJECTS}/ours%2Fapp"
FORM = {"content-type": "application/x-www-form-urlencoded"}


def get_denial(handler_name, request, allowlist=""):
    with pytest.raises(DenialError) as denial:
        FakeGateway(allowlist).inspect(handler_name, request)
    return denial.value


@pytest.mark.parametrize(
    ("handler_name", "url", "key"),
    [
        ("github_rest", "api.github.com/repos/ours/app", "temp_clone_token"),
        ("github_rest", "api.github.com/repos/ours/contents", "temp_clone_token"),
        ("github_rest", "api.github.com/repositories/2", "temp_clone_token"),
        ("github_rest", "api.github.com/user/repos", "temp_clone_token"),
        ("gitlab_rest", OUR_PROJECT, "runners_token"),
        ("gitlab_rest", f"{OUR_PROJECT}/triggers/1", "token"),
        ("gitlab_rest", "gitlab.test/api/v4/users/me/starred_projects.json", "runners_token"),
        ("gitlab_rest", "gitlab.test/api/v4/groups/1/", "runners_token"),
    ],
)
@pytest.mark.parametrize("indent", [None, 2])
def test_token_is_redacted_at_any_depth(handler_name, url, key, indent):
    def create_resource(token):
        return [{key: token, "parent": {key: token}, "a": {key: None}, "text": f'"{key}": "kept"'}]

    gateway = FakeGateway()
    gateway.result = create_response(json.dumps(create_resource("ABC"), indent=indent).encode())
    request = create_request(url, method="GET", headers={"range": "bytes=30-"})
    assert json.loads(gateway.inspect(handler_name, request).body) == create_resource("")
    assert "range" not in gateway.subrequests[0].headers


@pytest.mark.parametrize(
    ("content_type", "expected_token"),
    [("application/javascript", b""), ("application/vnd.github.diff", b"ABC")],
)
def test_jsonp_is_redacted_and_diff_is_not(content_type, expected_token):
    gateway, template = FakeGateway(), b'f({"temp_clone_token": "%s"})'
    gateway.result = create_response(template % b"ABC", content_type=content_type)
    request = create_request("api.github.com/repos/ours/app/pulls/1", method="GET")
    assert gateway.inspect("github_rest", request).body == template % expected_token


@pytest.mark.parametrize(
    ("handler_name", "url"),
    [
        ("github_rest", "api.github.com/repos/ours/app/contents/a"),
        ("gitlab_rest", f"{OUR_PROJECT}/jobs/1/artifacts"),
    ],
)
def test_file_download_is_not_buffered(handler_name, url):
    assert FakeGateway().inspect(handler_name, create_request(url, method="GET")) is None


@pytest.mark.parametrize(
    ("handler_name", "url", "host"),
    [
        ("github_rest", "api.github.com/repositories/%s/git/refs", "github.com"),
        ("gitlab_rest", PROJECTS + "/%s/issues", "gitlab.test"),
    ],
)
def test_write_by_numeric_id_needs_writable_repository(handler_name, url, host):
    assert FakeGateway().inspect(handler_name, create_request(url % 2, {})) is None
    denial = get_denial(handler_name, create_request(url % 1, {}))
    assert denial.required_entry == f"repo:{host}/theirs/app"
    assert get_denial(handler_name, create_request(url % 9, {})).reason == reasons.TARGET_UNRESOLVED
    assert FakeGateway(f"POST:{url % 1}").inspect(handler_name, create_request(url % 1, {})) is None


@pytest.mark.parametrize(
    ("suffix", "body", "headers"),
    [
        ("merge_requests", {"target_project_id": 1}, None),
        ("merge_requests", {"target_project_id": "1"}, None),
        ("merge_requests?target_project_id=1", {}, None),
        ("merge_requests?a=b;%5Btarget_project_id%5D=1", {}, None),
        ("merge_requests", b"a=b&target%5Fproject_id=1", FORM),
        ("issues/1/links", {"target_project_id": "theirs/app"}, None),
        ("issues/1/move", {"to_project_id": 1}, None),
    ],
)
def test_target_project_must_be_writable(suffix, body, headers):
    request = create_request(f"{OUR_PROJECT}/{suffix}", body, headers=headers)
    entry = get_denial("gitlab_rest", request).required_entry
    assert entry == "repo:gitlab.test/theirs/app"
    assert FakeGateway(entry).inspect("gitlab_rest", request) is None


@pytest.mark.parametrize(
    ("query", "body", "headers"),
    [
        ("?target_project_id=1", {"target_project_id": 2}, None),
        ("", {"target_project_id": "02"}, None),
        ("", {"target_project_id": [2]}, None),
        ("", {"target_project_id": "ours/app/../../theirs/app"}, None),
        ("", b"--boundary", {"content-type": "multipart/form-data; boundary=boundary"}),
    ],
)
def test_rejects_ambiguous_target_project(query, body, headers):
    request = create_request(f"{OUR_PROJECT}/merge_requests{query}", body, headers=headers)
    expected_reasons = (reasons.BODY_MALFORMED, reasons.TARGET_UNRESOLVED)
    assert get_denial("gitlab_rest", request).reason in expected_reasons


def test_renamed_remote_is_writable_by_its_id():
    request = create_request("api.github.com/repositories/5/git/refs", {})
    assert FakeGateway().inspect("github_rest", request) is None
    denial = get_denial("github_rest", request, "!repo:github.com/me/new")
    assert denial.reason == reasons.OTHER_REPOSITORY


@pytest.mark.parametrize(
    ("handler_name", "url", "body"),
    [
        ("github_rest", "api.github.com/repos/ours/app/pulls/%s/update-branch", {}),
        ("github_rest", "api.github.com/repositories/2/pulls/%s/update-branch", {}),
        ("gitlab_rest", f"{PROJECTS}/2/merge_requests/%s/rebase", {}),
        ("gitlab_rest", f"{PROJECTS}/2/merge_requests/%s/notes", {"body": "Thanks\n/rebase"}),
        ("gitlab_rest", f"{PROJECTS}/2/merge_requests/%s", {"description": "/rebase"}),
    ],
)
def test_branch_update_needs_writable_head_repository(handler_name, url, body):
    def create_update(head_id):
        return create_request(url % head_id, body, method="PUT")

    def is_forwarded(head_id, allowlist=""):
        gateway = FakeGateway(allowlist)
        response = gateway.inspect(handler_name, create_update(head_id))
        return response is None or gateway.subrequests[-1].method == "PUT"

    assert is_forwarded(2)
    assert is_forwarded(3)
    entry = get_denial(handler_name, create_update(1)).required_entry
    assert entry.endswith("/theirs/app")
    assert is_forwarded(1, entry)
    assert get_denial(handler_name, create_update(9)).reason == reasons.TARGET_UNRESOLVED


def test_parent_accepts_only_merge_request_from_recorded_fork():
    def create_write(suffix):
        return create_request(f"{PROJECTS}/{suffix}", {"target_project_id": 4})

    assert FakeGateway().inspect("gitlab_rest", create_write("me%2Fapp/merge_requests")) is None
    for suffix, allowlist in [
        ("me%2Fapp/merge_requests", "!repo:gitlab.test/upstream/app"),
        ("me%2Fapp/issues/1/links", ""),
        ("ours%2Fapp/merge_requests", ""),
    ]:
        denial = get_denial("gitlab_rest", create_write(suffix), allowlist)
        assert denial.required_entry == "repo:gitlab.test/upstream/app"


@pytest.mark.parametrize(
    ("suffix", "body", "headers", "field"),
    [
        ("issues", {"description": "text\n/move theirs/app"}, None, "/move"),
        ("issues/1/notes", {"body": "/CL\rONE theirs/app"}, None, "/clone"),
        ("issues/1/notes", b"body=a%0A%2Fadd_email+a%40b.test", FORM, "/add_email"),
        ("issues/1/notes?body=/convert_to_ticket%20a@b.test", b"", None, "/convert_to_ticket"),
    ],
)
def test_denies_quick_action_that_leaves_the_project(suffix, body, headers, field):
    request = create_request(f"{OUR_PROJECT}/{suffix}", body, headers=headers)
    assert get_denial("gitlab_rest", request).field == field
    assert FakeGateway(f"POST:{PROJECTS}/*").inspect("gitlab_rest", request) is None


@pytest.mark.parametrize(
    ("suffix", "body"),
    [
        ("issues", {"description": "/label ~bug\n/move/a is a path, and /move is a word"}),
        ("merge_requests/1/approve", None),
        ("repository/files/a.md", {"content": "/move theirs/app"}),
    ],
)
def test_allows_body_with_no_denied_quick_action(suffix, body):
    request = create_request(f"{OUR_PROJECT}/{suffix}", body)
    assert FakeGateway().inspect("gitlab_rest", request) is None


@pytest.mark.parametrize(
    ("operation", "field"), [("mutation", "createSnippet"), ("query", "ciConfig")]
)
def test_gitlab_mutation_or_fetching_query_needs_request_rule(operation, field):
    url = "gitlab.test/api/graphql"
    assert FakeGateway().inspect("gitlab_graphql", create_request(url, {"query": "{ a }"})) is None
    request = create_request(url, {"query": f"{operation} {{ a: {field} {{ errors }} }}"})
    assert get_denial("gitlab_graphql", request).field == field
    assert FakeGateway(f"POST:{url}").inspect("gitlab_graphql", request) is None


def test_lfs_upload_needs_writable_repository():
    def create_batch(repository, body):
        return create_request(f"github.com/{repository}.git/info/lfs/objects/batch", body)

    for repository, operation in [("ours/app", "upload"), ("theirs/app", "download")]:
        request = create_batch(repository, {"operation": operation})
        assert FakeGateway().inspect("git_lfs", request) is None
    for body in ({"operation": "upload"}, {}):
        denial = get_denial("git_lfs", create_batch("theirs/app", body))
        assert denial.required_entry == "repo:github.com/theirs/app"
    request = create_batch("theirs/app", {"operation": "download", "Operation": "upload"})
    assert get_denial("git_lfs", request).reason == reasons.BODY_MALFORMED
