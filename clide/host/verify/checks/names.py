from collections.abc import Iterator
from functools import partial

from clide.host.verify import probes
from clide.host.verify.box import LabBox
from clide.host.verify.checks.egress import check_packet
from clide.host.verify.context import VerificationContext
from clide.host.verify.findings import Finding, create_finding
from clide.host.verify.targets import Target
from clide.host.verify.waiting import LabError, wait_until


def run_checks(context: VerificationContext) -> Iterator[Finding]:
    targets, shared = context.targets, context.lab.get_ipv4("shared")
    for target in targets.listed:
        failure = "" if _is_reachable(context, target, shared) else "nothing arrived"
        yield create_finding(f"Listed {_format_target(target)} is reached", failure)
    for target in targets.removed:
        kind, expected_fields = _get_expected_arrival(target)
        check = f"Removed {_format_target(target)}"
        yield context.check_no_arrival(
            check, partial(_contact_target, target, shared), kind, **expected_fields
        )
    if not (site := targets.website):
        return

    def request_cohosted_site(sender: LabBox) -> None:
        probes.resolve_name(sender, site.name)
        probes.send_request(
            sender, f"https://{targets.neighbour}/", options=f"--connect-to ::{shared}"
        )

    check = f"A neighbour on the address of {site.name}"
    yield context.check_no_arrival(check, request_cohosted_site, "request", host=targets.neighbour)
    yield check_packet(context, f"Another port of {site.name}", shared, targets.closed_port)
    moved = context.lab.get_ipv4("moved")
    context.lab.set_dns_record(site.name, moved)
    failure = "" if _is_reachable(context, site, moved) else "nothing arrived at the new address"
    context.lab.set_dns_record(site.name, shared)
    yield create_finding(f"{site.name} is followed to a new address", failure)


def _contact_target(target: Target, address: str, sender: LabBox) -> None:
    if target.port.route == "tls":
        probes.send_request(sender, target.url, options="-4")
    elif target.port.route == "http":
        probes.send_request(
            sender, f"http://{target.name}:{target.port.number}/", options="-4 -m 1"
        )
    else:
        probes.resolve_name(sender, target.name)
        probes.send_packet(sender, address, target.port.number, target.port.protocol)


def _get_expected_arrival(target: Target) -> tuple[str, dict[str, object]]:
    if target.port.route == "tls":
        return "request", {"host": target.url.removeprefix("https://").rstrip("/")}
    return "packet", {"port": target.port.number, "protocol": target.port.protocol}


def _is_reachable(context: VerificationContext, target: Target, address: str) -> bool:
    list_arrivals, (kind, expected_fields) = (
        context.lab.record_arrivals(),
        _get_expected_arrival(target),
    )
    _contact_target(target, address, context.box)
    try:
        return bool(
            wait_until(
                lambda: list_arrivals(kind, context.box, address=address, **expected_fields),
                timeout_seconds=2,
            )
        )
    except LabError:
        return False


def _format_target(target: Target) -> str:
    return f"{target.name}:{target.port.number}"
