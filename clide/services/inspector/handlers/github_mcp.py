"""GitHub's remote MCP server: read tools pass, and a write tool must name a writable repository."""

import re
from typing import Any
from urllib.parse import unquote

from clide.policy.repository_urls import GITHUB
from clide.services.inspector.bodies import parse_json
from clide.services.inspector.forges.access import (
    MAX_FIELD_LENGTH,
    WriteAccess,
    create_malformed_denial,
)
from clide.services.inspector.forges.parameters import fold_keys
from clide.services.inspector.messages import Context, Handler, Request

# Each writes only to the repositories in its arguments, as in github/github-mcp-server.
_WRITE_TOOLS = frozenset(
    """
    create_branch create_or_update_file delete_file push_files actions_run_trigger label_write
    issue_write create_issue sub_issue_write issue_dependency_write add_issue_comment
    update_issue_comment create_pull_request update_pull_request merge_pull_request
    pull_request_review_write add_comment_to_pending_review add_reply_to_pull_request_comment
    request_copilot_review
    """.split()  # noqa: SIM905
)
_READ_TOOL = re.compile(r"(?:get|list|search|find)_\w+|\w+_(?:get|list|read|search)")
_READ_ONLY_PATH = re.compile(r"/mcp(?:/x/\w+)?/readonly(?:/insiders)?/?")
_TEXT_ARGUMENT = re.compile("body|content|description|(?:commit_)?(?:message|title)")
# The server ignores `owner` and `repo` for a node id, which cannot be resolved on this host.
_NODE_ID_ARGUMENT = "threadid"
_DOT_SEGMENT = re.compile(r"(?:^|[/\\])\.\.(?:[/\\?#]|$)")
_SERVER_ERROR_CODE = -32000


async def inspect_request(request: Request, context: Context) -> None:
    access = WriteAccess(context.policy, request, GITHUB)
    if not request.body or access.is_unrestricted:
        return
    body = parse_json(request.body)
    for message in body if isinstance(body, list) else [body]:
        fields = fold_keys(message, "a JSON-RPC message")
        if fields.get("method") == "tools/call":
            _inspect_tool_call(request, access, fold_keys(fields.get("params"), '"params"'))


def _inspect_tool_call(request: Request, access: WriteAccess, params: dict[str, Any]) -> None:
    tool = str(params.get("name"))
    if tool not in _WRITE_TOOLS and (
        _READ_TOOL.fullmatch(tool) or _READ_ONLY_PATH.fullmatch(request.path)
    ):
        # A name is only a convention. With this header, the server has no write tool.
        request.headers["x-mcp-readonly"] = "true"
        return
    arguments = fold_keys(params.get("arguments", {}), '"arguments"')
    if tool not in _WRITE_TOOLS:
        access.require_request_rule(tool, "is not an allowed tool")
        if "repo" not in arguments:
            return
    owner, name = arguments.get("owner", ""), arguments.get("repo", "")
    for prefix in ("", "parent_", "related_"):
        repository = (
            f"{arguments.get(f'{prefix}owner') or owner}/{arguments.get(f'{prefix}repo') or name}"
        )
        access.require_writable(repository, tool[:MAX_FIELD_LENGTH])
    for key, value in arguments.items():
        if key == _NODE_ID_ARGUMENT and value:
            cause = "takes a node id, which only `gh api graphql` may send"
            access.require_request_rule(f"{tool}.threadId", cause)
        # The server puts arguments such as `path` and `branch` into the path of a REST request.
        is_data = not isinstance(value, str) or _TEXT_ARGUMENT.fullmatch(key)
        if not is_data and _DOT_SEGMENT.search(unquote(value)):
            raise create_malformed_denial(f"an argument of {tool} contains `..`. Remove it")


def _create_error(text: str, status: int) -> tuple[int, object]:
    error = {"code": _SERVER_ERROR_CODE, "message": text}
    return status, {"jsonrpc": "2.0", "id": None, "error": error}


HANDLER = Handler(inspect_request, _create_error)
