"""The Git LFS batch API, in which the body selects a download or an upload."""

from clide.policy.repositories import get_required_entry
from clide.services.inspector.bodies import parse_json
from clide.services.inspector.forges.access import WriteAccess, create_malformed_denial
from clide.services.inspector.forges.parameters import fold_keys
from clide.services.inspector.messages import Context, Handler, Request


async def inspect_request(request: Request, context: Context) -> None:
    access = WriteAccess(context.policy, request, request.host)
    if access.is_unrestricted:
        return
    if request.query:
        raise create_malformed_denial("send the batch request with no query string")
    operation = fold_keys(parse_json(request.body), "the body").get("operation")
    if "json" not in request.headers.get("content-type", "").partition(";")[0]:
        raise create_malformed_denial("Content-Type must be application/vnd.git-lfs+json")
    if operation != "download":
        entry = get_required_entry(request.host, request.path) or ""
        access.require_writable(entry.partition("/")[2], "operation")


HANDLER = Handler(inspect_request)
