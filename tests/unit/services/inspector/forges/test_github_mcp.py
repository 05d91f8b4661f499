"""Which tool calls reach GitHub's remote MCP server."""

import pytest

from clide.policy import reasons
from clide.services.inspector.messages import DenialError
from tests.lab.forge_handlers import FakeGateway, create_request

SERVER = "api.githubcopilot.com/mcp"
OURS = {"owner": "ours", "repo": "app"}
THEIRS = {"owner": "theirs", "repo": "app"}


def create_call(tool, arguments):
    params = {"name": tool, "arguments": arguments}
    return {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}


def send_message(message, path="/", allowlist=""):
    """Return the request as it would be forwarded."""
    request = create_request(SERVER + path, message)
    assert FakeGateway(allowlist).inspect("github_mcp", request) is None
    return request


@pytest.mark.parametrize(
    "message",
    [
        {"method": "initialize"},
        {"method": "tools/list"},
        create_call("push_files", OURS | {"files": [{"content": "import '../../a'"}]}),
        create_call("issue_write", OURS | {"body": "cd ../a", "parent_repo": "lib"}),
    ],
)
def test_message_passes_unchanged(message):
    assert "x-mcp-readonly" not in send_message(message).headers


@pytest.mark.parametrize(
    ("path", "tool"),
    [
        ("/", "get_file_contents"),
        ("/x/issues", "issue_read"),
        ("/readonly", "remote_only_tool"),
        ("/x/repos/readonly", "remote_only_tool"),
    ],
)
def test_read_tool_runs_in_read_only_mode(path, tool):
    assert send_message(create_call(tool, THEIRS), path).headers["x-mcp-readonly"] == "true"


@pytest.mark.parametrize(
    "message",
    [
        create_call("add_issue_comment", THEIRS),
        create_call("issue_write", OURS | {"parent_owner": "theirs"}),
        create_call("issue_dependency_write", OURS | {"related_owner": "theirs"}),
        [create_call("get_me", {}), create_call("push_files", THEIRS)],
        {"Method": "tools/call", "PARAMS": {"Name": "push_files", "Arguments": THEIRS}},
    ],
)
def test_write_tool_needs_writable_repository(message):
    with pytest.raises(DenialError) as denial:
        send_message(message)
    assert denial.value.required_entry == "repo:github.com/theirs/app"
    send_message(message, allowlist=denial.value.required_entry)


@pytest.mark.parametrize(
    ("tool", "arguments", "reason"),
    [
        ("create_gist", OURS, reasons.WRITE_NOT_LISTED),
        ("fork_repository", OURS, reasons.WRITE_NOT_LISTED),
        ("pull_request_review_write", OURS | {"threadId": "T"}, reasons.WRITE_NOT_LISTED),
        ("push_files", OURS | {"Owner": "theirs"}, reasons.BODY_MALFORMED),
        ("delete_file", OURS | {"path": "%2e%2e/../../theirs/app/a"}, reasons.BODY_MALFORMED),
        ("push_files", {"owner": "ours", "repo": "../theirs/app"}, reasons.OTHER_REPOSITORY),
        ("push_files", {"owner": "ours", "repo": "app/hooks?"}, reasons.OTHER_REPOSITORY),
        ("push_files", {"owner": "ours", "repo": "app/hooks#"}, reasons.OTHER_REPOSITORY),
        ("push_files", {"owner": "ours", "repo": "app/hooks"}, reasons.OTHER_REPOSITORY),
        ("push_files", {"owner": "ours"}, reasons.OTHER_REPOSITORY),
    ],
)
def test_other_call_needs_request_rule(tool, arguments, reason):
    with pytest.raises(DenialError, match=reason):
        send_message(create_call(tool, arguments))
    send_message(create_call(tool, arguments), allowlist=f"POST:{SERVER}/*")
