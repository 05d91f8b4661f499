"""TLS termination with a key swap, against two proxies that do the same."""

from collections.abc import Callable, Iterator
from functools import partial

from bench import transfers
from bench.boxes import run_box
from bench.comparison import Comparison
from clide.host.verify.waiting import wait_until
from tests.lab.box import Box
from tests.lab.network import Lab

SITE = "https://api.github.com"
REAL_KEY = "github_pat_the_real_one"
AUTH_OPTIONS = '-H "Authorization: Bearer ${GH_TOKEN:-placeholder}"'
# `measure_first_byte` sends a POST, which is not on GitHub's list of writes.
_STREAM_RULE = "POST:api.github.com/echo/*"
_PEERS = {
    "sandbox-runtime": (
        "node /opt/peers/sandbox_runtime.mjs",
        "--proxy 127.0.0.1:3128 --cacert /tmp/sandbox-runtime.pem",
    ),
    "mitmproxy": (
        (
            "/opt/peers/venv/bin/mitmdump -q -p 3129 -s /opt/peers/mitmproxy_swap.py"
            " --set ssl_verify_upstream_trusted_ca=$NODE_EXTRA_CA_CERTS"
        ),
        "--proxy 127.0.0.1:3129 --cacert ~/.mitmproxy/mitmproxy-ca-cert.pem",
    ),
}


def generate_comparisons(lab: Lab) -> Iterator[Comparison]:
    # IPv4 only, since each proxy would otherwise select its own address family.
    lab.set_dns_record("api.github.com", lab.get_ipv4("vendors"))
    with (
        run_box(lab, {"GH_TOKEN": REAL_KEY, "CLIDE_ALLOWED_HOSTS": _STREAM_RULE}) as box,
        run_box(lab, {"CLIDE_FIREWALL": "0"}, "clide-peers") as peers,
    ):
        _require_swap(lab, box, AUTH_OPTIONS)
        clients = {"clide": (box, AUTH_OPTIONS)}
        clients |= {name: (peers, start_peer(lab, peers, name)) for name in _PEERS}

        def build_contenders(
            measure: Callable[..., float], *arguments: str
        ) -> dict[str, Callable[[], float]]:
            return {
                n: partial(measure, b, SITE, *arguments, options)
                for n, (b, options) in clients.items()
            }

        yield Comparison(
            "Inspected: 512 MiB files",
            "MiB/s",
            build_contenders(transfers.measure_throughput, "large"),
        )
        yield Comparison(
            "Inspected: 16 MiB files",
            "MiB/s",
            build_contenders(transfers.measure_throughput, "medium"),
        )
        yield Comparison(
            "Inspected: new connections",
            "per s",
            build_contenders(transfers.measure_new_connections),
        )
        yield Comparison(
            "Inspected: keep-alive requests",
            "per s",
            build_contenders(transfers.measure_keep_alive),
        )
        yield Comparison(
            "Inspected: keep-alive, 8 at once",
            "per s",
            build_contenders(transfers.measure_parallel_keep_alive),
        )
        direct = {"direct": partial(transfers.measure_first_byte, peers, SITE)}
        yield Comparison(
            "Inspected: a stream's first byte",
            "ms",
            build_contenders(transfers.measure_first_byte) | direct,
        )


def start_peer(lab: Lab, peers: Box, name: str, extra_options: str = "") -> str:
    """Start the proxy `name`, and return the curl options that use it."""
    command, options = _PEERS[name]
    peers.run_as_agent(
        f"GH_TOKEN=placeholder REAL={REAL_KEY} {command} {extra_options} >/dev/null 2>&1 &"
    )
    _require_swap(lab, peers, f"{AUTH_OPTIONS} {options}")
    return f"{AUTH_OPTIONS} {options}"


def _require_swap(lab: Lab, sender: Box, options: str) -> None:
    arrived = lab.record_arrivals()
    wait_until(lambda: sender.run_as_agent(f"curl -fsS {options} {SITE}/user").succeeded)
    if arrived("request")[-1]["headers"]["authorization"] != f"Bearer {REAL_KEY}":
        raise RuntimeError(f"no key was swapped with {options}")
