"""Runs a forge handler in the test's process, against the lab's GitHub and GitLab."""

import asyncio
import json
from urllib.parse import unquote, urlsplit

from multidict import CIMultiDict

from clide.policy.allowlist import Policy
from clide.policy.entry import REMOTE_ORIGIN
from clide.policy.syntax import parse_entry
from clide.services.inspector.evaluation import load_handler
from clide.services.inspector.messages import Request, Response
from tests.lab.host import forge_resources, github_graphql


class FakeGateway:
    """A handler's context. `ours/*` is writable, and `me/app` and `me/old` are recorded remotes."""

    def __init__(self, allowlist=""):
        entries = [parse_entry(text) for text in allowlist.split()]
        for host in ("github.com", "gitlab.test"):
            entries.append(parse_entry(f"repo:{host}/ours/*"))
            entries += [
                parse_entry(f"repo:{host}/me/{name}", REMOTE_ORIGIN) for name in ("app", "old")
            ]
        self.policy = Policy(entries)
        self.subrequests = []
        # If set, this is returned or raised in place of the forge's response.
        self.result = None

    async def send_subrequest(self, request):
        self.subrequests.append(request)
        if isinstance(self.result, Exception):
            raise self.result
        if self.result:
            return self.result
        if request.path == "/graphql":
            return create_response(github_graphql.execute_request(json.loads(request.body), None))
        resource = forge_resources.find_resource(unquote(request.path))
        return create_response(resource, 200 if resource else 404)

    def inspect(self, handler_name, request):
        return asyncio.run(load_handler(handler_name).inspect_request(request, self))


def create_request(url, body=b"", *, method="POST", headers=None):
    """`url` has no scheme. A `body` that is not bytes is sent as JSON."""
    parts = urlsplit(f"//{url}")
    all_headers = CIMultiDict({"host": parts.netloc, "content-type": "application/json"})
    all_headers.update(headers or {})
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    return Request(method, parts.netloc, 443, parts.path, parts.query, all_headers, body)


def create_response(body, status=200, content_type="application/json"):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    return Response(status, CIMultiDict({"content-type": content_type}), body)
