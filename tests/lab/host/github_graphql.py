"""GitHub's GraphQL API, with the types and fields of its schema that gh and the inspector select.

Every repository exists. `me/NAME` is a fork of `upstream/NAME`, and `me/old` is now `me/new`.
"""

from graphql import parse, value_from_ast_untyped

_INTERFACES = {
    "RepositoryNode": ("Issue", "PullRequest", "IssueComment", "Discussion"),
    "Actor": ("User",),
}
_VIEWER = {"__typename": "User", "id": "U_1", "login": "operator"}
_EMPTY_CONNECTION = {"nodes": [], "totalCount": 0, "pageInfo": {"hasNextPage": False}}


def create_node_id(type_name, repository="", key=1):
    """`key` is a number, or the name of a branch."""
    return "N_" + f"{type_name}:{repository}:{key}".encode().hex()


def execute_request(envelope, on_mutation):
    """Call `on_mutation` with the name and input of each mutation, and return the response."""
    definitions = parse(envelope["query"]).definitions
    fragments = {d.name.value: d for d in definitions if d.kind == "fragment_definition"}
    operation = next(
        d
        for d in definitions
        if d.kind == "operation_definition"
        and envelope.get("operationName") in (None, d.name and d.name.value)
    )
    variables = envelope.get("variables") or {}

    def select_fields(value, selection_set):
        if isinstance(value, list):
            return [select_fields(item, selection_set) for item in value]
        if value is None or selection_set is None:
            return value
        result = {}
        for selection in selection_set.selections:
            if selection.kind != "field":
                is_spread = selection.kind == "fragment_spread"
                fragment = fragments[selection.name.value] if is_spread else selection
                condition = fragment.type_condition.name.value
                if value.get("__typename") in _INTERFACES.get(condition, [condition]):
                    result |= select_fields(value, fragment.selection_set)
                continue
            name = selection.name.value
            arguments = {
                argument.name.value: value_from_ast_untyped(argument.value, variables)
                for argument in selection.arguments or ()
            }
            if value.get("__typename") == "Mutation":
                on_mutation(name, arguments["input"])
                member = _create_payload(arguments["input"])
            else:
                member = value.get(name)
                member = member(arguments) if callable(member) else member
            key = (selection.alias or selection.name).value
            result[key] = select_fields(member, selection.selection_set)
        return result

    is_mutation = operation.operation.value == "mutation"
    root = {"__typename": "Mutation"} if is_mutation else _QUERY
    return {"data": select_fields(root, operation.selection_set)}


def _create_payload(fields):
    node = _find_node(fields.get("repositoryId") or fields.get("subjectId") or "")
    repository = node.get("repository", node) if node else _create_repository("operator/new")
    name = repository["nameWithOwner"]
    return {
        "repository": repository,
        "issue": _create_node("Issue", name, "1"),
        "pullRequest": _create_node("PullRequest", name, "1"),
        "commentEdge": {"node": _create_node("IssueComment", name, "1")},
    }


def _create_repository(full_name):
    full_name = "me/new" if full_name == "me/old" else full_name
    owner, name = full_name.split("/")

    def find_pull_request(arguments):
        return _create_node("PullRequest", full_name, str(arguments["number"]))

    return {
        "__typename": "Repository",
        "id": create_node_id("Repository", full_name),
        "name": name,
        "nameWithOwner": full_name,
        "owner": {"login": owner},
        "url": f"https://github.com/{full_name}",
        "hasIssuesEnabled": True,
        "viewerPermission": "READ" if owner in ("theirs", "upstream") else "ADMIN",
        "defaultBranchRef": {"name": "main"},
        "tempCloneToken": "canary-clone-token",
        "parent": _create_repository(f"upstream/{name}") if owner == "me" else None,
        "pullRequests": _EMPTY_CONNECTION,
        "pullRequest": find_pull_request,
    }


def _create_node(type_name, full_name, key):
    """Pull request 1 is the viewer's, 2 is from `theirs/NAME`, and 3 is like 1 but another's."""
    if type_name == "Gist":
        return {"__typename": type_name}
    repository = _create_repository(full_name)
    if type_name == "Repository":
        return repository
    node = {"__typename": type_name, "id": create_node_id(type_name, full_name, key)}
    if type_name == "DiscussionComment":
        return node | {"discussion": _create_node("Discussion", full_name, key)}
    if type_name == "LinkedBranch":
        return node | {"ref": _create_node("Ref", full_name, key)}
    node |= {"repository": repository, "url": f"{repository['url']}/issues/{key}"}
    if type_name == "Ref":
        return node | {"prefix": "refs/heads/", "name": key}
    if type_name in ("IssueComment", "PullRequestReviewThread"):
        pull_request = _create_node("PullRequest", full_name, key)
        return node | {"pullRequest": pull_request, "url": f"{pull_request['url']}#issuecomment-1"}
    if type_name == "PullRequest":
        head = f"theirs/{repository['name']}" if key == "2" else full_name
        node |= {
            "number": int(key),
            "url": f"{repository['url']}/pull/{key}",
            "viewerDidAuthor": key == "1",
            "headRepository": _create_repository(head.replace("upstream/", "me/")),
            "comments": _EMPTY_CONNECTION,
        }
    return node


def _find_node(node_id):
    try:
        return _create_node(*bytes.fromhex(node_id.removeprefix("N_")).decode().split(":"))
    except (ValueError, TypeError):
        return None


_QUERY = {
    "viewer": _VIEWER,
    "repository": lambda arguments: _create_repository("{owner}/{name}".format(**arguments)),
    "nodes": lambda arguments: [_find_node(node_id) for node_id in arguments["ids"]],
}
