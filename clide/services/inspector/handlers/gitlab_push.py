"""A push to GitLab, whose options can open a merge request on any project of a fork network."""

import re
from base64 import b64decode
from dataclasses import replace
from http import HTTPStatus

from clide.policy.repositories import get_required_entry
from clide.services.inspector.forges import gitlab_projects
from clide.services.inspector.forges.access import WriteAccess, create_malformed_denial
from clide.services.inspector.forges.push_options import parse_push_options
from clide.services.inspector.messages import Context, Handler, Request
from clide.util.errors import quote_text

# GitLab's own pattern is unanchored, and it strips each part. With these, it reads the same name.
_OPTION = re.compile(r"(\w[\w.-]*)(?:=([^\0\n]*))?", re.ASCII)
_MERGE_REQUEST_NAMESPACES = ("merge_request", "mr")
_TARGET_FIELD = "merge_request.target_project"
_ERROR_SIDEBAND = b"\3"


async def inspect_request(request: Request, context: Context) -> None:
    access = WriteAccess(context.policy, request, request.host)
    if access.is_unrestricted:
        return
    if not (options := _parse_merge_request_options(request.body)):
        return
    # An update finds its merge request by branch name, so `/rebase` could reach any fork.
    description = options.get("description", "").replace("\\n", "\n")
    gitlab_projects.deny_quick_actions(access, gitlab_projects.find_quick_actions(description))
    source = (get_required_entry(request.host, request.path) or "").partition("/")[2]
    lookup = _create_api_request(request)
    if "target_project" in options:
        target = await gitlab_projects.fetch_project_path(
            lookup, context, _TARGET_FIELD, options["target_project"]
        )
    else:
        project = await gitlab_projects.fetch_project(lookup, context, _TARGET_FIELD, source)
        if project.get("mr_default_target_self") or not project.get("forked_from_project"):
            return
        target = project["forked_from_project"]["path_with_namespace"]
    await gitlab_projects.require_merge_request_target(
        lookup, context, _TARGET_FIELD, source, target
    )


def _parse_merge_request_options(body: bytes) -> dict[str, str]:
    """As in GitLab, the last value of a key wins."""
    options = {}
    for option in parse_push_options(body):
        if not (match := _OPTION.fullmatch(option)):
            raise create_malformed_denial(f"write the option {quote_text(option)} as NAME=VALUE")
        namespace, _, key = match[1].partition(".")
        if namespace in _MERGE_REQUEST_NAMESPACES:
            options[key] = (match[2] or "").strip()
    return options


def _create_api_request(request: Request) -> Request:
    """git sends its token by basic authentication, which the REST API does not accept."""
    headers = request.headers.copy()
    scheme, _, credential = headers.get("authorization", "").partition(" ")
    if scheme.lower() == "basic":
        user, _, password = b64decode(credential).decode("latin-1").partition(":")
        headers["authorization"] = f"Bearer {password or user}"
    return replace(request, headers=headers)


def _create_error(text: str, _status: int) -> tuple[int, bytes]:
    """git prints this packet and fails. It would print no body of an error status."""
    payload = _ERROR_SIDEBAND + text.encode() + b"\n"
    return HTTPStatus.OK.value, b"%04x%s0000" % (len(payload) + 4, payload)


HANDLER = Handler(inspect_request, _create_error, reads_only_prefix=True)
