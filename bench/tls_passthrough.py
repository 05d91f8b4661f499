"""TLS passthrough, against the same box with the firewall off, and against Squid."""

from collections.abc import Callable, Iterator
from functools import partial

from bench import transfers
from bench.boxes import run_box
from bench.comparison import Comparison
from clide.host.verify.waiting import wait_until
from tests.lab.network import Lab

SITE = "https://allowed.test"
_BY_SQUID = "--proxy 127.0.0.1:3130"


def generate_comparisons(lab: Lab) -> Iterator[Comparison]:
    # IPv4 only, since Squid would otherwise select its own address family.
    lab.set_dns_record("allowed.test", lab.get_ipv4("shared"))
    with (
        run_box(lab, {"CLIDE_ALLOWED_HOSTS": "passthrough:allowed.test"}) as box,
        run_box(lab, {"CLIDE_FIREWALL": "0"}, "clide-peers") as direct,
    ):
        direct.run_as_agent("/usr/sbin/squid -N -f /opt/peers/squid.conf >/dev/null 2>&1 &")
        wait_until(lambda: direct.run_as_agent(f"curl -fs {_BY_SQUID} {SITE}").succeeded)

        def build_contenders(
            measure: Callable[..., float], *arguments: str
        ) -> dict[str, Callable[[], float]]:
            clients = {"clide": (box, ""), "direct": (direct, ""), "Squid": (direct, _BY_SQUID)}
            return {
                n: partial(measure, b, SITE, *arguments, options)
                for n, (b, options) in clients.items()
            }

        yield Comparison(
            "Passthrough: 512 MiB files",
            "MiB/s",
            build_contenders(transfers.measure_throughput, "large"),
        )
        yield Comparison(
            "Passthrough: 16 MiB files",
            "MiB/s",
            build_contenders(transfers.measure_throughput, "medium"),
        )
        yield Comparison(
            "Passthrough: new TLS connections",
            "per s",
            build_contenders(transfers.measure_new_connections),
        )
        yield Comparison(
            "Passthrough: keep-alive requests",
            "per s",
            build_contenders(transfers.measure_keep_alive),
        )
