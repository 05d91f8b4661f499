"""A box behind Squid, against curl through the same Squid with no firewall, and mitmproxy."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from bench import tls_termination, transfers
from bench.boxes import run_box
from bench.comparison import Comparison
from clide.host.verify.lab import remove_container
from tests.lab.network import Lab
from tests.lab.squid_proxy import PASSWORD, USER, Squid

# Squid re-signs nothing on this port.
_PROXY = "proxy.test:3129"
_PASSTHROUGH_URL = "https://allowed.test"


def generate_comparisons(lab: Lab) -> Iterator[Comparison]:
    lab.set_dns_record("allowed.test", lab.get_ipv4("shared"))
    lab.set_dns_record("api.github.com", lab.get_ipv4("vendors"))
    with TemporaryDirectory(ignore_cleanup_errors=True) as directory:
        squid = Squid(lab, Path(directory))
        try:
            yield from _compare_through_squid(lab)
        finally:
            remove_container(squid.container)


def _compare_through_squid(lab: Lab) -> Iterator[Comparison]:
    settings = {
        "CLIDE_PROXY": _PROXY,
        "CLIDE_PROXY_USER": USER,
        "CLIDE_PROXY_PASS": PASSWORD,
        "CLIDE_INSPECT": "auto",
        "CLIDE_ALLOWED_HOSTS": "allowed.test",
        "GH_TOKEN": tls_termination.REAL_KEY,
    }
    login = f"'{USER}:{PASSWORD}'"
    with (
        run_box(lab, settings) as box,
        run_box(lab, {"CLIDE_FIREWALL": "0"}, "clide-peers") as open_box,
    ):
        upstream = f"--mode upstream:http://{_PROXY} --upstream-auth {login}"
        by_mitmproxy = tls_termination.start_peer(lab, open_box, "mitmproxy", upstream)
        by_squid = f"--proxy {_PROXY} --proxy-user {login}"
        kinds = {
            "Proxied, inspected": (
                tls_termination.SITE,
                {
                    "clide": (box, tls_termination.AUTH_OPTIONS),
                    "mitmproxy": (open_box, by_mitmproxy),
                    "no firewall": (open_box, by_squid),
                },
            ),
            "Proxied, passthrough": (
                _PASSTHROUGH_URL,
                {"clide": (box, ""), "no firewall": (open_box, by_squid)},
            ),
        }
        workloads: list[tuple[str, str, Callable[..., float], tuple[str, ...]]] = [
            ("512 MiB files", "MiB/s", transfers.measure_throughput, ("large",)),
            ("new connections", "per s", transfers.measure_new_connections, ()),
            ("keep-alive requests", "per s", transfers.measure_keep_alive, ()),
        ]
        for kind, (site, clients) in kinds.items():
            for title, unit, measure, arguments in workloads:
                contenders = {
                    n: partial(measure, b, site, *arguments, options)
                    for n, (b, options) in clients.items()
                }
                yield Comparison(f"{kind}: {title}", unit, contenders)
