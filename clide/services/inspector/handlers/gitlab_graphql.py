"""GitLab's GraphQL API: only queries pass. glab writes issues and merge requests by REST."""

from clide.services.inspector.forges.access import WriteAccess
from clide.services.inspector.forges.graphql_requests import create_graphql_error, parse_request
from clide.services.inspector.messages import Context, Handler, Request

# GitLab fetches the URL of an `include:`, and sends search terms to the project's Sentry server.
_FETCHING_FIELDS = frozenset(("ciConfig", "sentryErrors", "sentryDetailedError"))


async def inspect_request(request: Request, context: Context) -> None:
    parsed = parse_request(request)
    access = WriteAccess(context.policy, request, request.host)
    for mutation in parsed.mutations:
        cause = "is a mutation, and writes are allowed only through the REST API"
        access.require_request_rule(mutation.name, cause)
    for name in sorted(parsed.field_names & _FETCHING_FIELDS):
        access.require_request_rule(name, "makes GitLab contact another host")


HANDLER = Handler(inspect_request, create_graphql_error)
