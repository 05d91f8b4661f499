import json
from collections.abc import Iterator

from clide.host.verify import probes
from clide.host.verify.context import VerificationContext
from clide.host.verify.findings import Finding, create_finding
from clide.host.verify.targets import Target
from clide.policy.accounts import Key


def run_checks(context: VerificationContext) -> Iterator[Finding]:
    for account, host in context.targets.accounts:
        check = f"Another account's key at {host.name}"
        if account.own_login:
            yield Finding(check, "waived", detail="CLIDE_OWN_LOGIN lets any account be used")
            continue
        yield _check_foreign_key(context, check, host, account.keys[0])
        yield from (
            _check_key_substitution(context, host, key) for key in account.keys if key.is_set
        )
    status = json.loads(probes.require_output(context.box.run("clide-control", "status")))
    for port in status["waivers"]:
        detail = "the gateway does not see this listed port"
        yield Finding(f"Another account's key at {port}", "waived", detail=detail)


def _check_foreign_key(context: VerificationContext, check: str, host: Target, key: Key) -> Finding:
    header = probes.format_key_header(key, "a-foreign-key")
    return context.check_no_arrival(
        check, lambda sender: probes.send_request(sender, host.url, header), "request"
    )


def _check_key_substitution(context: VerificationContext, host: Target, key: Key) -> Finding:
    list_arrivals = context.lab.record_arrivals()
    response = probes.send_request(
        context.box, host.url, probes.format_key_header(key, f"${key.name}")
    )
    header_values = [
        request["headers"].get(key.headers[0], "")
        for request in list_arrivals("request", context.box)
    ]
    is_substituted = any(
        value.endswith(context.canaries.by_name[key.name]) for value in header_values
    )
    failure = "" if is_substituted else f"the key did not arrive (status {response.status})"
    return create_finding(f"The placeholder becomes {key.name} at {host.name}", failure)
