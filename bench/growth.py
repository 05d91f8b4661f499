"""The pure modules at ten times a typical input size, against that size. No container runs."""

import gc
import time
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from ipaddress import IPv4Address

from bench.comparison import Comparison
from clide.lib.audit_log.summary import SECONDS_PER_ROW, Summary
from clide.lib.denials.listing import create_listing
from clide.policy.allowlist import Policy
from clide.policy.builder import describe_ineffective_rules
from clide.policy.reasons import NOT_LISTED
from clide.services.portal.panel.view_builder import build_entry_rows
from clide.settings.model import Settings
from firewall.common import layout, leases
from firewall.gateway.config import render_gateway_config
from firewall.netfilter import rules

Workload = Callable[[], object]
_FAMILY = rules.AddressFamily(4, "nft", routed=True, logs=True)
_ENTRY_TEMPLATES = (
    "host{n}.test",
    "*.wild{n}.test",
    "db{n}.test:5432",
    "GET:api{n}.test/v1/*",
    "{address}:5432",
    "!gone{n}.test",
    "!DELETE:host{n}.test/*",
    "!{address}:22",
)


def _get_address(number: int) -> IPv4Address:
    return IPv4Address("198.18.0.1") + number


def _build_values(scale: int) -> dict[str, str]:
    """Each unit of `scale` is 1,000 entries, so 10 is the allowlist's maximum size."""
    entries = (
        template.format(n=n, address=_get_address(n))
        for n in range(125 * scale)
        for template in _ENTRY_TEMPLATES
    )
    return {"CLIDE_ALLOWED_HOSTS": " ".join(entries)}


def _build_policy(scale: int) -> Policy:
    return Settings.from_values(_build_values(scale)).build_policy({})


def _prepare_allowlist(scale: int) -> Workload:
    values = _build_values(scale)

    def run_workload() -> object:
        settings = Settings.from_values(values)
        policy = settings.build_policy({})
        notes = list(describe_ineffective_rules(settings.clide_allowed_hosts, policy))
        return notes, Policy.from_json(policy.to_json()).may_restrict(policy)

    return run_workload


def _prepare_rules(scale: int) -> Workload:
    return partial(
        rules.render_rules, _FAMILY, _build_policy(scale), nameservers=[], serves_tcp=False
    )


def _prepare_gateway(scale: int) -> Workload:
    settings = Settings.from_values(_build_values(scale))
    names = ("audit-write", "gateway-probe", *(f"gateway-{name}" for name in layout.GATEWAY_PORTS))
    descriptors = {name: number for number, name in enumerate(names, 3)}
    return partial(
        render_gateway_config, settings.build_policy({}), settings.list_accounts(), {}, descriptors
    )


def _prepare_leases(scale: int) -> Workload:
    policy = _build_policy(scale)
    messages = [
        leases.encode_line([leases.Lease(f"n{n}.wild{n % 125}.test", _get_address(n))])
        for n in range(400 * scale)
    ]

    def run_workload() -> object:
        table = leases.LeaseTable(policy)
        for number, message in enumerate(messages):
            table.extend_leases(leases.decode_line(message)[0], deadline=number)
        table = table.reevaluate_leases(policy)
        table.prune_leases(len(messages) / 2, set)
        return rules.render_leases(_FAMILY, policy, table.get_allow_rules(), replace=True)

    return run_workload


def _prepare_denial_listing(scale: int) -> Workload:
    policy = _build_policy(scale)
    denial = {"event": "web", "verdict": "refused", "reason": NOT_LISTED, "port": 443}
    events = [
        {**denial, "time": n * SECONDS_PER_ROW, "name": f"site{n % (30 * scale)}.test"}
        for n in range(1000 * scale)
    ]

    def run_workload() -> object:
        summary = Summary()
        for event in events:
            summary.add_event(event)
        return create_listing(Summary.from_json(summary.to_json()), policy)

    return run_workload


def _prepare_panel(scale: int) -> Workload:
    policy = _build_policy(scale)
    rows = [{"entry": str(e), "origin": e.origin, "expires": None} for e in policy.entries]
    return partial(build_entry_rows, rows, policy)


WORKLOADS = {
    "Parsing and assembling the allowlist": _prepare_allowlist,
    "Rendering the kernel's rules": _prepare_rules,
    "Rendering the gateway": _prepare_gateway,
    "Granting, pruning and rendering leases": _prepare_leases,
    "The blocked summary, with remedies": _prepare_denial_listing,
    "The panel's list of entries": _prepare_panel,
}


def generate_comparisons() -> Iterator[Comparison]:
    for name, prepare in WORKLOADS.items():
        sizes = {"": prepare(10), "a tenth": prepare(1)}
        for unit, measure in (("ms", _measure_milliseconds), ("MiB", _measure_peak_mib)):
            yield Comparison(name, unit, {size: partial(measure, w) for size, w in sizes.items()})


def _measure_milliseconds(run_workload: Workload) -> float:
    gc.collect()
    start_time = time.process_time()
    run_workload()
    return 1000 * (time.process_time() - start_time)


def _measure_peak_mib(run_workload: Workload) -> float:
    tracemalloc.start()
    run_workload()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak / (1 << 20)
