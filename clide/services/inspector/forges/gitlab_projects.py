"""The checks that GitLab's REST API and its push options share."""

import re
from typing import Any
from urllib.parse import quote

from clide.services.inspector.forges.access import WriteAccess, create_unresolved_denial
from clide.services.inspector.forges.subrequests import fetch_json
from clide.services.inspector.messages import Context, Request
from clide.util.errors import quote_text

# All but `rebase` write to another project or group, or send mail to any address.
_QUICK_ACTION = re.compile(
    r"^/(?:move|clone|promote|duplicate|add_email|invite_email|convert_to_ticket|rebase)(?=\s|$)",
    re.IGNORECASE | re.MULTILINE,
)
# It writes to a merge request's source branch, which may be in a contributor's fork.
REBASE_ACTION = "/rebase"


def find_quick_actions(text: str) -> set[str]:
    """Return those that can write outside the project."""
    # GitLab removes carriage returns before it looks for quick actions.
    return {action.lower() for action in _QUICK_ACTION.findall(text.replace("\r", ""))}


def deny_quick_actions(access: WriteAccess, actions: set[str]) -> None:
    if actions:
        cause = "is a quick action that writes outside the project"
        access.require_request_rule(min(actions), cause)


async def fetch_project(
    request: Request, context: Context, field: str, project: object, subpath: str = ""
) -> Any:
    # Ruby would read a number with a leading zero as octal.
    if not re.fullmatch(r"[1-9][0-9]*|\w[\w.-]*(?:/\w[\w.-]*)+", str(project), re.ASCII):
        cause = f"expected a project's id or path, got {quote_text(str(project))}"
        raise create_unresolved_denial(field, cause)
    path = "/api/v4/projects/" + quote(str(project), safe="") + subpath
    return await fetch_json(request, context, field, path)


async def fetch_project_path(
    request: Request, context: Context, field: str, project: object
) -> str:
    return str((await fetch_project(request, context, field, project))["path_with_namespace"])


async def require_merge_request_target(
    request: Request, context: Context, field: str, source: str, target: str
) -> None:
    """`target` must be writable, or the parent of the recorded remote `source`."""
    access = WriteAccess(context.policy, request, request.host)
    if access.is_writable(target):
        return
    if source.lower() in access.list_remotes() and not access.is_denied(target):
        parent = (await fetch_project(request, context, field, source)).get("forked_from_project")
        if parent and parent["path_with_namespace"] == target:
            return
    access.require_writable(target, field)
