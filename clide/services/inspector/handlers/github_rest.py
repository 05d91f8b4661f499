"""GitHub's REST API: resolves numeric repository ids, and redacts `temp_clone_token`."""

import re

from clide.policy.repository_urls import GITHUB
from clide.policy.rule import decode_path
from clide.services.inspector.forges.access import WriteAccess, create_unresolved_denial
from clide.services.inspector.forges.github_nodes import resolve_remotes
from clide.services.inspector.forges.parameters import split_path
from clide.services.inspector.forges.subrequests import fetch_json, forward_and_redact_response
from clide.services.inspector.messages import Context, Handler, Request, Response

# These can be large and contain no repository object, so they are streamed.
_FILE_PATH = re.compile(
    r"/(?:repos(?:/[\w.-]+){2}|repositories/[0-9]+)/(?:contents|readme|git|compare|releases)(/.*)?"
)
# It commits to the head branch, which may be in a contributor's fork.
_UPDATE_BRANCH_PATH = re.compile(
    r"(/(?:repos(?:/[\w.-]+){2}|repositories/[0-9]+)/pulls/[\w.-]+)/update-branch",
    re.IGNORECASE | re.ASCII,
)


async def inspect_request(request: Request, context: Context) -> Response | None:
    collection, *segments = split_path(request.path)
    access = WriteAccess(context.policy, request, GITHUB)
    is_write = request.method not in ("GET", "HEAD")
    if is_write and not access.is_unrestricted:
        if collection.lower() == "repositories":
            await _require_writable_id(request, context, access, "".join(segments[:1]))
        if match := _UPDATE_BRANCH_PATH.match(decode_path(request.path)):
            await _require_writable_head(request, context, access, match[1])
    if request.method == "HEAD" or _FILE_PATH.fullmatch(request.path):
        return None
    return await forward_and_redact_response(request, context, "temp_clone_token")


async def _require_writable_id(
    request: Request, context: Context, access: WriteAccess, repository_id: str
) -> None:
    field = "repositories/{id}"
    if not re.fullmatch("[0-9]+", repository_id):
        raise create_unresolved_denial(field, "the id must be a number")
    fields = await fetch_json(request, context, field, f"/repositories/{repository_id}")
    await _require_writable(request, context, access, fields["full_name"].lower(), field)


async def _require_writable_head(
    request: Request, context: Context, access: WriteAccess, pull_request_path: str
) -> None:
    field = "update-branch"
    head = (await fetch_json(request, context, field, pull_request_path))["head"]["repo"]
    if not head:
        raise create_unresolved_denial(field, "GitHub named no head repository")
    await _require_writable(request, context, access, head["full_name"].lower(), field)


async def _require_writable(
    request: Request, context: Context, access: WriteAccess, repository: str, field: str
) -> None:
    if access.is_writable(repository):
        return
    # GitHub reports the current name of a remote that was renamed.
    remotes = await resolve_remotes(request, context, field, access.list_remotes())
    if access.is_denied(repository) or all(repository != remote.repository for remote in remotes):
        access.require_writable(repository, field)


HANDLER = Handler(inspect_request)
