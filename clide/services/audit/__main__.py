"""Writes the events from the services' pipe and the packet filter's denials to the audit log."""

import errno
import json
import os
import select
import socket
import sys
import time
from pathlib import Path
from typing import NoReturn

from clide.ipc import health
from clide.lib.audit_log import nflog
from clide.lib.audit_log.events import (
    Event,
    add_parser_denial,
    format_notable_event,
    remove_empty_fields,
)
from clide.lib.audit_log.log_file import LogFile
from clide.lib.audit_log.redaction import redact_event
from clide.lib.audit_log.summary import SummaryFile
from clide.lib.audit_log.tls_failures import AbortedHandshakes, add_reason
from clide.lib.hosts_file import read_hosts_file
from clide.policy.reasons import NOT_LISTED
from clide.runtime import inherited, paths
from clide.services.audit.deduplicator import LogDeduplicator
from clide.services.audit.lookups import LookupTracker, parse_search_domains
from clide.util.logs import configure_logging

# Waking for every connection would take CPU from the gateway.
_BATCH_SECONDS = 0.05
_MAX_BATCH_EVENT_COUNT = 10_000


def run_audit_service(log_directory: Path) -> NoReturn:
    log_file, deduplicator = LogFile(log_directory), LogDeduplicator(time.monotonic())
    pipe = inherited.get_descriptors()["audit-read"]
    probe = inherited.take_sockets("audit-probe")["audit-probe"]
    nflog_socket = inherited.take_sockets("audit-kernel").get("audit-kernel")
    kernel_sources = [nflog_socket] if nflog_socket else []
    sources: list[int | socket.socket] = [pipe, probe, *kernel_sources]
    lookups, summary = _create_lookup_tracker(), SummaryFile(paths.DENIAL_SUMMARY)
    handshakes = AbortedHandshakes()

    def receive_events() -> list[Event]:
        # Read the kernel first, so that the lookup behind each denial is already in the pipe.
        denials = _read_kernel_events(nflog_socket) if nflog_socket else []
        received = map(remove_empty_fields, _read_service_events(pipe) + denials)
        return lookups.annotate_events(map(add_reason, map(add_parser_denial, received)))

    events: list[Event] = []
    while True:
        has_work = events or lookups.has_pending_events or summary.is_dirty
        ready, _, _ = select.select(sources, [], [], 0 if has_work else 1)
        events = list(map(redact_event, events + receive_events()))
        for_summary = lookups.remove_search_variants(events, time.time())
        for_summary += handshakes.find_rejections(events, time.time())
        summary.add_events(for_summary, time.monotonic())
        events = deduplicator.filter_events(events, time.monotonic(), time.time())
        log_file.append_events(events)
        print(*filter(None, map(format_notable_event, events)), "", sep="\n", end="", flush=True)
        if probe in ready:
            health.accept_probe(probe, lambda: log_file.error_message)
        # Name a denial's address at once, before a later lookup maps it to another name.
        events, deadline = [], time.monotonic() + _BATCH_SECONDS
        while (remaining_seconds := deadline - time.monotonic()) > 0 and select.select(
            kernel_sources, [], [], remaining_seconds
        )[0]:
            events += receive_events()


def _create_lookup_tracker() -> LookupTracker:
    pinned = {
        str(a): name for name, addresses in reversed(read_hosts_file().items()) for a in addresses
    }
    return LookupTracker(parse_search_domains(Path("/etc/resolv.conf").read_text()), pinned)


def _read_service_events(pipe: int) -> list[Event]:
    # Each line is one atomic write and this read drains the pipe, so none is split.
    try:
        lines = os.read(pipe, inherited.AUDIT_PIPE_BYTES).splitlines()
    except BlockingIOError:
        return []
    events = []
    for line in lines:
        if not line.startswith(b"{"):
            continue  # HAProxy also logs here that an old worker has stopped.
        try:
            events.append(json.loads(line))
        except ValueError:
            events.append({"time": time.time(), "event": "lost", "count": 1})
    return events


def _read_kernel_events(nflog_socket: socket.socket) -> list[Event]:
    events: list[Event] = []
    denial_fields = {"event": "connection", "verdict": "refused"}
    while len(events) < _MAX_BATCH_EVENT_COUNT:
        try:
            data = nflog_socket.recv(65536, socket.MSG_DONTWAIT)
        except BlockingIOError:
            break
        except OSError as error:
            if error.errno != errno.ENOBUFS:
                raise
            events.append({"time": time.time(), "event": "lost"})
        else:
            events += (
                {"time": time.time(), **denial_fields, **fields, "reason": NOT_LISTED}
                for fields in nflog.parse_denials(data)
            )
    return events


if __name__ == "__main__":
    configure_logging("audit")
    run_audit_service(Path(sys.argv[1]))
