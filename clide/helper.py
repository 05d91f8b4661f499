"""`clide-helper`: what the host command runs in the box, as the agent or as a service's uid.

Each subcommand imports only its own code. A change to the arguments needs a new protocol VERSION.
"""

import os
import sys

_USAGE = (
    "Usage: clide-helper forward PORT | list-requests | read-audit-log QUERY_JSON"
    " | read-relay-audit COUNT | shared-window COMMAND... | store-upload NAME SIZE"
    " | apply-import | probe-bashrc FILE... | run-hook COMMAND..."
)


def main() -> None:
    match sys.argv[1:]:
        case ["forward", port] if port.isdecimal():
            from clide.agent.forward_pump import pump_port

            pump_port(int(port))
        case ["list-requests"]:
            _print_access_requests()
        case ["read-audit-log", query_json]:
            from clide.lib.audit_log.reader import print_events

            print_events(query_json)
        case ["read-relay-audit", count] if count.isdecimal():
            from clide.services.relay.audit_dump import print_audit_records

            print_audit_records(int(count))
        case ["shared-window", *arguments] if arguments:
            from clide.agent.launcher import shared_window

            shared_window.main(*arguments)
        case ["store-upload", name, size] if size.isdecimal():
            _store_upload(name, int(size))
        case ["apply-import"]:
            from clide.agent import imports

            imports.apply_if_outdated(os.environ["HOME"])
        case ["probe-bashrc", *paths] if paths:
            from clide.agent.imports.bashrc_probe import run_probe

            sys.exit(0 if run_probe(paths) else 1)
        case ["run-hook", *command] if command:
            from clide.agent.imports.hook_filter import run_hook

            sys.exit(run_hook(command))
        case _:
            sys.exit(_USAGE)


def _print_access_requests() -> None:
    import json

    from clide.ipc import approvals
    from clide.util.errors import ClideError

    try:
        print(json.dumps(approvals.list_requests()))
    except ClideError as error:
        sys.exit(str(error))


def _store_upload(name: str, size: int) -> None:
    """Store `size` bytes of stdin, and print the path."""
    from clide.runtime import paths
    from clide.services.portal.terminals.upload_store import UploadStore
    from clide.util.errors import ClideError

    try:
        print(UploadStore(paths.UPLOADS).store_stream(name, sys.stdin.buffer, size))
    except ClideError as error:
        sys.exit(str(error))
