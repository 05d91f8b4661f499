import json
import os
import signal
import subprocess
import time
from dataclasses import asdict
from datetime import datetime
from typing import Annotated, Literal

import typer

from clide.host.cli import box
from clide.host.cli.options import AsJson
from clide.lib.audit_log import events
from clide.lib.audit_log.reader import Query
from clide.runtime import accounts
from clide.util import durations, signals
from clide.util.errors import ServiceUnavailableError

_DEFAULT_LINE_COUNT = 50
_EventName = Literal[
    "lookup",
    "connection",
    "web",
    "login",
    "request",
    "grant",
    "settings",
    "veto",
    "secret",
    "undo",
    "halt",
    "chat",
    "relay",
    "turn",
    "lost",
]


def run_command(
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Keep printing new events.")
    ] = False,
    lines: Annotated[
        int | None,
        typer.Option("--lines", "-n", min=0, help="Show only the last N events. Default: 50."),
    ] = None,
    list_all: Annotated[bool, typer.Option("--all", help="Start at the oldest log file.")] = False,
    since: Annotated[
        str | None, typer.Option(help="Show all events of this last period, such as 10m.")
    ] = None,
    host: Annotated[
        str | None, typer.Option(help="Filter by host name or address; * is a wildcard.")
    ] = None,
    port: Annotated[int | None, typer.Option(min=1, max=65535, help="Filter by port.")] = None,
    event: Annotated[_EventName | None, typer.Option(help="Filter by event type.")] = None,
    refused: Annotated[
        bool | None, typer.Option("--refused/--allowed", help="Filter by verdict.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show the audit log: outbound traffic, denials and logins."""
    query = Query(
        last=_DEFAULT_LINE_COUNT if lines is None and not (list_all or since) else lines,
        follow=follow,
        since=events.format_timestamp(time.time() - durations.parse_duration(since))
        if since
        else "",
        host=host and host.lower(),
        event=event,
        verdict={True: "refused", False: "allowed", None: None}[refused],
        port=port,
    )
    running_box = box.require_running_box()
    running_box.require_same_version()
    argv = ["clide-helper", "read-audit-log", json.dumps(asdict(query))]
    reader_command = running_box.build_exec_command(*argv, user=accounts.AUDIT_USER, stdin=True)
    for broken_pipe in signals.get_available_signals("SIGPIPE"):
        signal.signal(broken_pipe, signal.SIG_DFL)  # As in `clide log | head`.
    with subprocess.Popen(
        reader_command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8"
    ) as reader:
        assert reader.stdout
        for line in reader.stdout:
            print(line.rstrip("\n") if as_json else _format_event(line), flush=follow)
    if reader.returncode != os.EX_OK:
        raise ServiceUnavailableError(
            "Cannot read the log to its end. Check whether the box runs: `clide ls`."
        )


def _format_event(line: str) -> str:
    event = json.loads(line)
    local_time = datetime.fromisoformat(event["time"]).astimezone()
    return f"{local_time:%Y-%m-%d %H:%M:%S}  {events.format_event(event)}"
