"""GitHub's GraphQL API: queries pass, and a listed mutation must target a writable repository."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

from clide.policy.repository_urls import GITHUB
from clide.services.inspector.forges import github_allowlist as allowlist
from clide.services.inspector.forges.access import WriteAccess, create_unresolved_denial
from clide.services.inspector.forges.github_nodes import (
    MAX_NODE_COUNT,
    Node,
    Remote,
    resolve_nodes,
    resolve_remotes,
)
from clide.services.inspector.forges.graphql_requests import (
    Mutation,
    create_graphql_error,
    parse_request,
)
from clide.services.inspector.messages import Context, Handler, Request

# With repeated ids. These bound the time of one request.
_MAX_TARGET_COUNT = _MAX_REF_UPDATE_COUNT = 1000
# Nothing that a server could unescape or trim into another value.
_NODE_ID = re.compile(r"[A-Za-z0-9_+/=-]{1,1024}")
_NAME = r"([A-Za-z0-9_-]+/(?!\.+(?:/|$))[A-Za-z0-9_.-]+)"
_REPOSITORY_PATTERNS = {
    allowlist.REPOSITORY_NAME_FIELD: re.compile(_NAME),
    allowlist.ISSUE_URL_FIELD: re.compile(rf"https://github\.com/{_NAME}/issues/[0-9]+"),
}


@dataclass(frozen=True)
class _Target:
    """What one input field writes to: a node, or a repository by name."""

    mutation: Mutation
    key: str
    node_id: str = ""
    repository: str = ""

    @property
    def field(self) -> str:
        return f"{self.mutation.name}.{self.key}"


async def inspect_request(request: Request, context: Context) -> None:
    mutations = parse_request(request).mutations
    access = WriteAccess(context.policy, request, GITHUB)
    if access.is_unrestricted:
        return
    targets: list[_Target] = []
    for mutation in mutations:
        targets += _list_targets(access, mutation)
        if len(targets) > _MAX_TARGET_COUNT:
            cause = f"the request has over {_MAX_TARGET_COUNT} targets. Split it"
            raise create_unresolved_denial(mutation.name, cause)
    fields_by_id = {target.node_id: target.field for target in targets if target.node_id}
    nodes = await resolve_nodes(request, context, fields_by_id)
    remotes: list[Remote] | None = None
    for target in targets:
        node = nodes[target.node_id] if target.node_id else Node(target.repository)
        for repository in _list_written_repositories(target, node):
            if access.is_writable(repository):
                continue
            if remotes is None:
                remotes = await resolve_remotes(
                    request, context, target.field, access.list_remotes()
                )
            if access.is_denied(repository) or not any(
                repository == remote.repository
                or (repository == remote.parent and _is_from_fork(target, node, remote, nodes))
                for remote in remotes
            ):
                access.require_writable(repository, target.field)
        if _may_delete_default_branch(target, node):
            access.require_request_rule(target.field, "could delete the default branch")


def _list_targets(access: WriteAccess, mutation: Mutation) -> list[_Target]:
    is_listed = mutation.name in allowlist.MUTATIONS
    if not is_listed:
        access.require_request_rule(mutation.name, "is not an allowed mutation")
    targets = list(
        islice(_find_targets(access, mutation, mutation.arguments), _MAX_TARGET_COUNT + 1)
    )
    if is_listed and not targets:
        raise create_unresolved_denial(mutation.name, "the input has no id. Add one")
    return targets


def _find_targets(access: WriteAccess, mutation: Mutation, fields: Any) -> Iterator[_Target]:
    for key, value in fields.items():
        if key in allowlist.DATA_FIELDS or value is None or value == []:
            continue
        field = f"{mutation.name}.{key}"
        if key in allowlist.NESTED_FIELDS and isinstance(value, dict):
            yield from _find_targets(access, mutation, value)
        elif key in allowlist.TARGET_ID_FIELDS:
            node_ids = value if isinstance(value, list) else [value]
            if len(node_ids) > MAX_NODE_COUNT or not all(
                isinstance(node_id, str) and _NODE_ID.fullmatch(node_id) for node_id in node_ids
            ):
                cause = f"expected a node id, or a list of at most {MAX_NODE_COUNT}"
                raise create_unresolved_denial(field, cause)
            yield from (_Target(mutation, key, node_id=node_id) for node_id in node_ids)
        elif pattern := _REPOSITORY_PATTERNS.get(key):
            if not (isinstance(value, str) and (match := pattern.fullmatch(value))):
                raise create_unresolved_denial(field, "the value names no repository")
            yield _Target(mutation, key, repository=match[1].lower())
        else:
            access.require_request_rule(field, "is not an allowed input")


def _list_written_repositories(target: _Target, node: Node) -> Iterator[str]:
    yield node.repository
    # It commits to the head branch, which may be in a contributor's fork.
    if target.mutation.name == "updatePullRequestBranch":
        if not node.head_repository:
            raise create_unresolved_denial(target.field, "GitHub named no head repository")
        yield node.head_repository


def _is_from_fork(target: _Target, node: Node, fork: Remote, nodes: dict[str, Node]) -> bool:
    """Whether `target`, in the parent of `fork`, is the operator's pull request from `fork`."""
    if target.mutation.name in allowlist.PULL_REQUEST_AUTHOR_MUTATIONS:
        return node.is_own_pull_request and node.head_repository == fork.repository
    if target.field != "createPullRequest.repositoryId":
        return False
    fields = target.mutation.arguments.get("input", {})
    head_owner, separator, _ = str(fields.get("headRefName")).rpartition(":")
    is_fork_owner = head_owner.lower() == fork.repository.partition("/")[0]
    if head := nodes.get(str(fields.get("headRepositoryId"))):
        return head.repository == fork.repository and (is_fork_owner or not separator)
    return is_fork_owner


def _may_delete_default_branch(target: _Target, node: Node) -> bool:
    if target.mutation.name == "deleteRef":
        return node.default_ref in (None, node.ref)
    if target.mutation.name != "updateRefs":
        return False
    updates = target.mutation.arguments.get("input", {}).get("refUpdates")
    if isinstance(updates, list) and len(updates) > _MAX_REF_UPDATE_COUNT:
        cause = f"refUpdates has over {_MAX_REF_UPDATE_COUNT} items. Split it"
        raise create_unresolved_denial(target.field, cause)
    # GraphQL coerces a single value to a list. An object id of zeros deletes the ref.
    return any(
        not str(update.get("afterOid")).strip("0")
        and node.default_ref in (None, update.get("name"), f"refs/heads/{update.get('name')}")
        for update in (updates if isinstance(updates, list) else [updates])
        if isinstance(update, dict)
    )


HANDLER = Handler(inspect_request, create_graphql_error)
