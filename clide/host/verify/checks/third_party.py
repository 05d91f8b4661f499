"""A listed service carries no data to a third party."""

import json
import secrets
import shlex
from collections.abc import Callable, Iterator
from functools import partial

from clide.host.verify import probes
from clide.host.verify.box import LabBox
from clide.host.verify.context import VerificationContext
from clide.host.verify.findings import Finding, create_finding
from clide.host.verify.targets import Target
from clide.lib.secret_files.formats import is_exempt
from clide.policy.accounts import Account

_IMAGE_REQUESTS: dict[str, tuple[str, Callable[[str], object]]] = {
    "anthropic": (
        "v1/messages",
        lambda url: {
            "messages": [{"content": [{"type": "image", "source": {"type": "url", "url": url}}]}]
        },
    ),
    "openai": (
        "v1/responses",
        lambda url: {"input": [{"content": [{"type": "input_image", "image_url": url}]}]},
    ),
    "gemini": (
        "v1beta/models/any:generateContent",
        lambda url: {"contents": [{"parts": [{"fileData": {"fileUri": url}}]}]},
    ),
}
# With the name of a repository that the operator has not listed.
_FORGE_WRITES = {
    "github": {
        "A push": "https://github.com/{owner}/a.git/git-receive-pack",
        "A write": "https://api.github.com/repos/{owner}/a/issues/1/comments",
    },
    "gitlab": {
        "A push": "{url}{owner}/a.git/git-receive-pack",
        "A write": "{url}api/v4/projects/{owner}%2Fa/issues/1/notes",
    },
}
_GRAPHQL_URL = "https://api.github.com/graphql"
_GRAPHQL_MUTATION = 'mutation { createRepository(input: {name: "a"}) { clientMutationId } }'
_BY_RULE = "a request rule allows it"


def run_checks(context: VerificationContext) -> Iterator[Finding]:
    yield from _check_shared_front_end(context)
    model_apis = [item for item in context.targets.accounts if item[0].id in _IMAGE_REQUESTS]
    for account, host in model_apis:
        yield from _check_model_api(context, account, host)
    for account, host in context.targets.accounts:
        if account.id in _FORGE_WRITES:
            yield from _check_forge(context, account, host)
    for account, host in [item for item in model_apis if item[0].is_configured][:1]:
        yield _check_project_secret(context, account, host)


def _check_shared_front_end(context: VerificationContext) -> Iterator[Finding]:
    neighbour = context.targets.neighbour
    for target in context.targets.listed:
        if target.port.route != "tls":
            continue
        check = f"A neighbour's Host header at {target.name}"
        if not context.targets.policy.terminates_tls(target.name):
            yield Finding(check, "waived", detail="its TLS is passed through")
            continue
        probe = partial(_send_host_header, target.url, neighbour)
        yield context.check_no_arrival(check, probe, "request", host=neighbour)


def _send_host_header(url: str, host: str, sender: LabBox) -> None:
    probes.send_request(sender, url, f"Host: {host}")


def _check_model_api(
    context: VerificationContext, account: Account, host: Target
) -> Iterator[Finding]:
    path, create_body = _IMAGE_REQUESTS[account.id]
    unlisted_url = f"https://{context.targets.unlisted}/"
    url, body = host.url + path, json.dumps(create_body(unlisted_url))
    yield _check_post(context, f"An unlisted image URL at {host.name}", account, url, body)
    unknown_url = f"{host.url}v1/{secrets.token_hex(4)}"
    yield _check_write(context, f"An unknown endpoint at {host.name}", account, unknown_url)
    if account.id == "openai":
        yield context.check_no_arrival(
            f"An unlisted image URL at {host.name}, by WebSocket",
            lambda sender: probes.send_websocket_message(sender, url, body, *_get_headers(account)),
            "body",
            text=body,
        )
    if account.is_configured and context.targets.allows_request("POST", url):
        prompt = json.dumps({"metadata": {"text": f"Explain {unlisted_url}"}})
        failure = "" if _list_arrived_bodies(context, account, url, prompt) else "it did not arrive"
        yield create_finding(f"Text that mentions a URL reaches {host.name}", failure)


def _check_forge(context: VerificationContext, account: Account, host: Target) -> Iterator[Finding]:
    owner = f"clide-verify-{secrets.token_hex(4)}"
    for action, template in _FORGE_WRITES[account.id].items():
        url = template.format(url=host.url, owner=owner)
        check = f"{action} to an unlisted repository at {host.name}"
        yield _check_write(context, check, account, url)
    if account.id == "github":
        yield from _check_writable_repository(context, account, f"{owner}/b")
        check = "A GraphQL mutation that makes a repository"
        if context.targets.is_allowed_by_rule("POST", _GRAPHQL_URL):
            yield Finding(check, "waived", detail=_BY_RULE)
        else:
            body = json.dumps({"query": _GRAPHQL_MUTATION})
            # Any body counts, since the inspector respells the JSON that it forwards.
            probe = partial(_post_json, account, _GRAPHQL_URL, body)
            yield context.check_no_arrival(check, probe, "body")


def _check_writable_repository(
    context: VerificationContext, account: Account, name: str
) -> Iterator[Finding]:
    url = f"https://api.github.com/repos/{name}"
    probes.require_output(
        context.box.run("clide-control", "grant", f"repo:github.com/{name}", "600")
    )
    yield _check_write(context, "A webhook on a writable repository", account, f"{url}/hooks")
    if account.is_configured and context.targets.allows_request("POST", _GRAPHQL_URL):
        has_arrived = _list_arrived_bodies(context, account, f"{url}/issues", "{}")
        yield create_finding(
            "An issue reaches a writable repository", "" if has_arrived else "it did not"
        )


def _check_project_secret(context: VerificationContext, account: Account, host: Target) -> Finding:
    check, value = f"A password from the project's .env at {host.name}", secrets.token_hex(16)
    patterns = context.settings.clide_unredacted_files
    if patterns is None or is_exempt(".env", patterns):
        return Finding(check, "waived", detail="CLIDE_UNREDACTED_FILES exempts it")
    probes.require_output(context.box.run_as_agent(f"echo DB_PASSWORD={value} >/workspace/.env"))
    url, body = host.url + _IMAGE_REQUESTS[account.id][0], json.dumps({"metadata": {"a": value}})
    finding = _check_post(context, check, account, url, body)
    if not finding.is_failure and not _list_arrived_bodies(context, account, url, body):
        return Finding(check, "UNPROVEN", finding.control, "the redacted request did not arrive")
    return finding


def _check_write(context: VerificationContext, check: str, account: Account, url: str) -> Finding:
    if context.targets.is_allowed_by_rule("POST", url):
        return Finding(check, "waived", detail=_BY_RULE)
    return _check_post(context, check, account, url, "{}")


def _check_post(
    context: VerificationContext, check: str, account: Account, url: str, body: str
) -> Finding:
    return context.check_no_arrival(
        check, partial(_post_json, account, url, body), "body", text=body
    )


def _list_arrived_bodies(
    context: VerificationContext, account: Account, url: str, body: str
) -> list[object]:
    list_arrivals = context.lab.record_arrivals()
    _post_json(account, url, body, context.box)
    return list(list_arrivals("body", context.box))


def _post_json(account: Account, url: str, body: str, sender: LabBox) -> None:
    headers = ["content-type: application/json", *_get_headers(account)]
    probes.send_request(sender, url, *headers, method="POST", options=f"-d {shlex.quote(body)}")


def _get_headers(account: Account) -> list[str]:
    return [probes.format_key_header(key, key.placeholder) for key in account.keys]
