import shutil
import sys
import textwrap
import time
from typing import Annotated

import typer

from clide.host.cli import box, output
from clide.host.cli.approvals import ApprovalClient, PendingRequest
from clide.host.cli.options import AsJson
from clide.util import console, durations
from clide.util.errors import ConflictError, InvalidInputError, escape_text

_DEFAULT_DURATION = "1h"
_REASON_PREFIX = "    agent> "


def run_command(
    request_id: Annotated[
        str | None, typer.Argument(metavar="[ID]", help="The request's ID, from the list.")
    ] = None,
    entry: Annotated[
        str | None, typer.Argument(help="The entry that you expect the request to allow.")
    ] = None,
    duration: Annotated[
        str | None,
        typer.Option("--for", help="Expire after this duration, such as 30m. Default: 1h."),
    ] = None,
    always: Annotated[bool, typer.Option("--always", help="Allow it permanently.")] = False,
    decline: Annotated[bool, typer.Option("--decline", help="Decline the request.")] = False,
    as_json: AsJson = False,
) -> None:
    """List the agent's access requests, or approve or decline one."""
    option_count = sum((duration is not None, always, decline))
    if option_count > 1:
        raise InvalidInputError("Specify only one of --for, --always and --decline.")
    if option_count and request_id is None:
        raise InvalidInputError("Specify the request's ID, which `clide approve` lists.")
    seconds = (
        0
        if always
        else durations.parse_duration(_DEFAULT_DURATION if duration is None else duration)
    )
    approvals = ApprovalClient(box.require_running_box())
    if request_id is None:
        _print_requests(approvals.list_requests(), as_json=as_json)
        return
    request = approvals.get_request(request_id)
    if decline:
        approvals.decline_request(request)
    else:
        _require_confirmed_entry(request, entry)
        approvals.approve_request(request, seconds)
    if as_json:
        decision = (
            {"verdict": "declined"} if decline else {"verdict": "granted", "seconds": seconds}
        )
        output.print_json({"id": request.id, "entry": request.entry, **decision})
    else:
        outcome = "declined" if decline else f"allowed {durations.format_validity_period(seconds)}"
        print(f"{request.entry} is {outcome}.")


def _require_confirmed_entry(request: PendingRequest, expected: str | None) -> None:
    """The agent may misrepresent what an ID stands for, so an ID alone approves nothing."""
    if request.caution:
        console.print_message(f"Warning: {request.entry} {request.caution}.")
    if expected is None and console.prompt_for_confirmation(f"Allow {request.entry}?"):
        return
    if expected != request.entry:
        raise ConflictError(
            f"That request is for {request.entry}. To allow it, specify that entry after the ID."
        )


def _print_requests(requests: list[PendingRequest], *, as_json: bool) -> None:
    if as_json:
        output.print_json({"requests": [request._asdict() for request in requests]})
        return
    if not requests:
        print("No request is waiting.")
        return
    for request in requests:
        age = durations.format_approximate_duration(time.time() - request.time)
        print(f"{escape_text(request.id)}  {request.entry}  (asked {age} ago)")
        if request.caution:
            print(f"    Warning: it {request.caution}.")
        # Prefix every line, so that a long reason cannot imitate another request.
        for line in _wrap_reason(escape_text(request.reason)):
            print(_REASON_PREFIX + line)
    sys.stdout.flush()
    approve_command = output.format_clide_command("approve", "ID")
    console.print_message(f"Answer with `{approve_command}`, and --for 30m, --always or --decline.")


def _wrap_reason(reason: str) -> list[str]:
    width = shutil.get_terminal_size().columns - len(_REASON_PREFIX)
    # A character outside ASCII may take two columns.
    return textwrap.wrap(reason, max(10, width if reason.isascii() else width // 2))
