"""GitLab's REST API: checks what a project's path does not show, and redacts tokens."""

import re
from collections.abc import Iterator
from urllib.parse import parse_qsl, quote

from clide.services.inspector.bodies import parse_json
from clide.services.inspector.forges.access import (
    WriteAccess,
    create_malformed_denial,
)
from clide.services.inspector.forges.gitlab_projects import (
    REBASE_ACTION,
    deny_quick_actions,
    fetch_project,
    fetch_project_path,
    find_quick_actions,
    require_merge_request_target,
)
from clide.services.inspector.forges.parameters import split_path
from clide.services.inspector.forges.subrequests import forward_and_redact_response
from clide.services.inspector.messages import Context, Handler, Request, Response

_PROJECT_PARAMETERS = ("target_project_id", "to_project_id")
_REBASE_FIELD = "rebase"
_MAX_PARAMETER_COUNT = 1000
_MERGE_REQUEST_ENDPOINT = re.compile(r"merge_requests/([^/.]+)(/rebase)?", re.IGNORECASE)
# These write the content of files, in which GitLab runs no quick action.
_FILE_ENDPOINT = re.compile(r"repository/(?:files/.*|commits)")
# Below a project, group or user, these return a runner registration token or a trigger token.
_TOKEN_COLLECTION = re.compile(r"forks|\w*projects|triggers")


async def inspect_request(request: Request, context: Context) -> Response | None:
    _, _, collection, *segments = split_path(request.path)
    if request.method == "HEAD":
        return None
    if request.method != "GET" and collection.lower() == "projects" and segments:
        await _inspect_write(request, context, segments[0], "/".join(segments[1:]))
    if len(segments) > 1 and not _TOKEN_COLLECTION.match(segments[1]):
        return None
    return await forward_and_redact_response(request, context, "runners_token|token")


async def _inspect_write(request: Request, context: Context, project: str, endpoint: str) -> None:
    access = WriteAccess(context.policy, request, request.host)
    if access.is_unrestricted:
        return
    if "/" not in project:
        project = await fetch_project_path(request, context, "projects/{id}", project)
        access.require_writable(project, "projects/{id}")
    if _FILE_ENDPOINT.fullmatch(endpoint):
        return
    targets: dict[str, object] = {}
    actions: set[str] = set()
    for name, value in _list_parameters(request):
        is_target = name in _PROJECT_PARAMETERS and value not in (None, "")
        if is_target and targets.setdefault(name, value) != value:
            raise create_malformed_denial(f"{name} has two values. Remove one")
        for text in _list_strings(value):
            actions |= find_quick_actions(text)
    deny_quick_actions(access, actions - {REBASE_ACTION})
    if (match := _MERGE_REQUEST_ENDPOINT.match(endpoint)) and (match[2] or actions):
        access.require_writable(
            await _fetch_source_project(request, context, project, match[1]), _REBASE_FIELD
        )
    for name, value in targets.items():
        target = await fetch_project_path(request, context, name, value)
        if endpoint == "merge_requests":
            await require_merge_request_target(request, context, name, project, target)
        else:
            access.require_writable(target, name)


async def _fetch_source_project(request: Request, context: Context, project: str, iid: str) -> str:
    subpath = f"/merge_requests/{quote(iid)}"
    fields = await fetch_project(request, context, _REBASE_FIELD, project, subpath)
    if fields["source_project_id"] == fields["target_project_id"]:
        return project
    return await fetch_project_path(request, context, _REBASE_FIELD, fields["source_project_id"])


def _list_parameters(request: Request) -> Iterator[tuple[str, object]]:
    forms = [request.query]
    media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if request.body and media_type == "application/json":
        # A Go client may encode absent options as `null`.
        fields = parse_json(request.body)
        yield from fields.items() if isinstance(fields, dict) else [("", fields)]
    elif request.body and media_type == "application/x-www-form-urlencoded":
        forms.append(request.body.decode(errors="replace"))
    elif request.body:
        raise create_malformed_denial("send JSON or a URL-encoded form")
    # Older versions of Rack also split at a semicolon.
    for form in forms + [form.replace(";", "&") for form in forms if ";" in form]:
        if form.count("&") >= _MAX_PARAMETER_COUNT:
            raise create_malformed_denial(f"send at most {_MAX_PARAMETER_COUNT} parameters")
        # Rack ignores spaces and brackets around a name.
        yield from ((name.strip(" []"), value) for name, value in parse_qsl(form))


def _list_strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for member in value.values() if isinstance(value, dict) else value:
            yield from _list_strings(member)


HANDLER = Handler(inspect_request)
