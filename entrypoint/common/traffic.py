"""Copies the gateway's counters into the traffic history that the panel shows."""

import fcntl
import re
import time
from contextlib import suppress

from clide.lib.traffic import TrafficHistory
from clide.runtime import paths
from clide.util.config_json import decode_fields, encode_config
from entrypoint.common import files
from firewall.gateway.master_cli import GatewayError, list_workers, send_command

_ROW = re.compile(r"key=([a-z0-9_.:-]+) .*? gpc0=(\d+) bytes_in_cnt=(\d+) bytes_out_cnt=(\d+)")


def sample_traffic() -> None:
    """Called by the watchdog and the controller. Errors are suppressed, so that neither fails."""
    # A file that the agent cannot open, and so cannot hold locked.
    with suppress(GatewayError, OSError), paths.BOOT.open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        old_json = (
            paths.TRAFFIC.read_text() if paths.TRAFFIC.exists() else encode_config(TrafficHistory())
        )
        history, worker_pids = TrafficHistory(**decode_fields(old_json)), list_workers()
        for pid in worker_pids:
            with suppress(GatewayError):  # The worker may be exiting.
                table = send_command(f"@!{pid} show table traffic", pid)
                if table.startswith("# table"):
                    totals = {host: list(map(int, row)) for host, *row in _ROW.findall(table)}
                    history.add_totals(str(pid), totals, time.time())
        history.prune_entries(map(str, worker_pids), time.time())
        if (new_json := encode_config(history)) != old_json:
            files.write_for_portal(paths.TRAFFIC, new_json)
