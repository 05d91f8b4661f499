"""HAProxy workers that a reload has replaced. Each runs on while it has streams."""

import logging
import os
import re
import signal
import time
from collections.abc import Collection
from contextlib import suppress
from ipaddress import ip_address
from typing import NamedTuple
from zlib import crc32

from clide.policy import names
from clide.policy.allowlist import Policy
from clide.policy.entry import Port
from firewall.gateway.master_cli import GatewayError, list_workers, send_command

MAX_OLD_WORKER_COUNT = 6

# The key of the `streams` table. See `track_stream` in templates/gateway/names.j2.
_STREAM = re.compile(r"key=(\d+),([a-z0-9_.-]*),([0-9A-F]+),(\d+),([prd]),(\d+) use=[1-9]")
_PASSTHROUGH, _DUPLEX = "p", "d"
_SESSION = re.compile(r"^(0x[0-9a-f]+): \[[^\]]*\] id=(\d+) ", re.MULTILINE)
_BYTE_COUNT = re.compile(r"^ +re[qs]=.* total=(\d+)", re.MULTILINE)

log = logging.getLogger(__name__)


def retire_old_workers(policy: Policy, rekeyed_hosts: Collection[str]) -> None:
    """Make each reject new requests, and close its streams that are no longer allowed."""
    for pid in list_workers(old_only=True):
        try:
            _retire_worker(pid, policy, rekeyed_hosts)
        except GatewayError:
            _kill_worker(pid)  # It was exiting, or it hangs with streams that may be forbidden.


def _retire_worker(pid: int, policy: Policy, rekeyed_hosts: Collection[str]) -> None:
    send_command(f"experimental-mode on; @!{pid} set var proc.retired int(1)", pid)
    table = send_command(f"@!{pid} show table streams", pid)
    if not table.startswith("# table"):
        raise GatewayError(f"worker {pid} did not list its streams")
    if forbidden_ids := find_forbidden_streams(table, policy, rekeyed_hosts):
        for handle, stream_id in _SESSION.findall(send_command(f"@!{pid} show sess all", pid)):
            if stream_id in forbidden_ids:
                send_command(f"@!{pid} shutdown session {handle}", pid)


def find_forbidden_streams(table: str, policy: Policy, rekeyed_hosts: Collection[str]) -> set[str]:
    """A duplex stream to one of `rekeyed_hosts` would go on using the key that opened it."""
    entry_digests = {str(crc32(str(entry).encode())) for entry in policy.entries}
    forbidden_ids = set()
    for stream_id, name, address, port_number, kind, entry_digest in _STREAM.findall(table):
        port = Port(int(port_number))
        is_allowed = policy.decide_web(name, ip_address(bytes.fromhex(address)), port).allowed
        if kind == _PASSTHROUGH:
            is_allowed &= not (name and policy.terminates_tls(name) and policy.get_open_ports(name))
        elif entry_digest not in entry_digests:
            is_allowed &= not policy.has_only_rules(name, port)
        if kind == _DUPLEX:
            is_allowed &= not any(
                pattern in rekeyed_hosts for pattern in names.list_matching_patterns(name)
            )
        if not is_allowed:
            forbidden_ids.add(stream_id)
    return forbidden_ids


class _Usage(NamedTuple):
    """Sort key: the worker to kill first is the smallest."""

    has_http_request: bool
    last_active_at: float
    byte_count: int


class OldWorkerLimit:
    """One idle connection keeps a whole worker in memory, so their number is bounded."""

    def __init__(self) -> None:
        self._usage_by_pid: dict[int, _Usage] = {}

    def kill_excess_workers(self) -> None:
        """Call this after each reload: it compares the byte counts with the previous call's."""
        now = time.monotonic()
        usage = {pid: self._get_usage(pid, now) for pid in list_workers(old_only=True)}
        self._usage_by_pid = usage
        for pid in sorted(usage, key=usage.__getitem__)[:-MAX_OLD_WORKER_COUNT]:
            log.warning("Closing the connections of old gateway worker %s, the least active.", pid)
            _kill_worker(pid)

    def _get_usage(self, pid: int, now: float) -> _Usage:
        try:
            streams = _STREAM.findall(send_command(f"@!{pid} show table streams", pid))
            sessions = _SESSION.split(send_command(f"@!{pid} show sess all", pid))
        except GatewayError:
            return _Usage(has_http_request=False, last_active_at=0, byte_count=0)
        # The traffic table would be simpler, but it lags by seconds.
        details_by_id = dict(zip(sessions[2::3], sessions[3::3], strict=True))
        details = "".join(details_by_id.get(stream_id, "") for stream_id, *_ in streams)
        byte_count = sum(map(int, _BYTE_COUNT.findall(details)))
        previous = self._usage_by_pid.get(pid)
        return _Usage(
            has_http_request=any(kind != _PASSTHROUGH for *_, kind, _ in streams),
            last_active_at=(
                previous.last_active_at if previous and previous.byte_count == byte_count else now
            ),
            byte_count=byte_count,
        )


def _kill_worker(pid: int) -> None:
    with suppress(ProcessLookupError):
        os.kill(pid, signal.SIGKILL)
