"""Resolves GitHub's opaque node ids. A rename or transfer changes the result, so none is cached."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from clide.services.inspector.forges.access import create_unresolved_denial
from clide.services.inspector.forges.subrequests import fetch_json
from clide.services.inspector.messages import Context, Request
from clide.util.errors import quote_text

# GitHub's limit for `nodes`.
MAX_NODE_COUNT = 100
_MAX_REMOTE_COUNT = 20
NODES_QUERY = """query ClideTargets($ids: [ID!]!) {
  nodes(ids: $ids) {
    ...repository
    ...pullRequest
    ... on RepositoryNode { repository { nameWithOwner } }
    ... on IssueComment { pullRequest { ...pullRequest } }
    ... on PullRequestReviewThread { reviewed: pullRequest { ...pullRequest } }
    ... on DiscussionComment { discussion { repository { nameWithOwner } } }
    ... on LinkedBranch { ref { repository { nameWithOwner } } }
    ... on Ref { prefix name repository { ...repository } }
    ... on CheckSuite { repository { nameWithOwner } }
    ... on Label { repository { nameWithOwner } }
    ... on Release { repository { nameWithOwner } }
  }
}
fragment repository on Repository { nameWithOwner defaultBranchRef { name } }
fragment pullRequest on PullRequest {
  viewerDidAuthor
  repository { nameWithOwner }
  headRepository { nameWithOwner }
}"""


@dataclass(frozen=True)
class Node:
    """Repository names are `owner/name` in lower case."""

    repository: str
    # The qualified name of a Ref, and of the default branch of a Ref's or Repository's repository.
    ref: str | None = None
    default_ref: str | None = None
    # Of a pull request, or of the pull request that a comment or review thread is on.
    head_repository: str | None = None
    is_own_pull_request: bool = False


@dataclass(frozen=True)
class Remote:
    """A recorded repository under its current name, and its parent if it is a fork."""

    repository: str
    parent: str | None


async def resolve_nodes(
    request: Request, context: Context, fields_by_id: Mapping[str, str]
) -> dict[str, Node]:
    """Return the node of each id. Raise DenialError, naming the id's field, if it has none."""
    if not fields_by_id:
        return {}
    first_field = next(iter(fields_by_id.values()))
    if len(fields_by_id) > MAX_NODE_COUNT:
        cause = f"the request has over {MAX_NODE_COUNT} ids. Split it"
        raise create_unresolved_denial(first_field, cause)
    payload = {"query": NODES_QUERY, "variables": {"ids": list(fields_by_id)}}
    result = await fetch_json(request, context, first_field, "/graphql", payload)
    results = _get_member(result, "data", "nodes") or [None] * len(fields_by_id)
    nodes = {}
    for (node_id, field), fields in zip(fields_by_id.items(), results, strict=True):
        if not (node := _parse_node(fields)):
            cause = f"GitHub named no repository for {quote_text(node_id)}"
            if errors := _get_member(result, "errors"):
                cause += f", and reported {quote_text(str(errors[0].get('message')), 160)}"
            raise create_unresolved_denial(field, cause)
        nodes[node_id] = node
    return nodes


async def resolve_remotes(
    request: Request, context: Context, field: str, repositories: Sequence[str]
) -> list[Remote]:
    """`repositories` come from parsed allowlist entries, so they need no escaping."""
    selections = [
        f'remote{index}: repository(owner: "{owner}", name: "{name}")'
        " { nameWithOwner parent { nameWithOwner } }"
        for index, repository in enumerate(repositories[:_MAX_REMOTE_COUNT])
        for owner, _, name in [repository.partition("/")]
    ]
    if not selections:
        return []
    payload = {"query": f"query ClideRemotes {{ {' '.join(selections)} }}"}
    result = await fetch_json(request, context, field, "/graphql", payload)
    return [
        Remote(name, _get_repository_name(fields, "parent"))
        for fields in (_get_member(result, "data") or {}).values()
        if (name := _get_repository_name(fields))
    ]


def _parse_node(fields: Any) -> Node | None:
    # A comment, review thread or linked branch is in the repository of the node that owns it.
    for key in ("pullRequest", "reviewed", "discussion", "ref"):
        fields = _get_member(fields, key) or fields
    repository = _get_member(fields, "repository") or fields
    if not (name := _get_repository_name(repository)):
        return None
    default_branch = _get_member(repository, "defaultBranchRef", "name")
    return Node(
        name,
        ref=fields["prefix"] + fields["name"] if "prefix" in fields else None,
        default_ref=default_branch and f"refs/heads/{default_branch}",
        head_repository=_get_repository_name(fields, "headRepository"),
        is_own_pull_request=fields.get("viewerDidAuthor") is True,
    )


def _get_repository_name(fields: Any, *keys: str) -> str | None:
    name = _get_member(fields, *keys, "nameWithOwner")
    return name.lower() if isinstance(name, str) else None


def _get_member(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value
