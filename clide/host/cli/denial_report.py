"""What `clide blocked` collects and prints."""

import json

from clide.host.cli import box, output
from clide.lib.denials.report import print_report
from clide.runtime import accounts


def report_denials(*, list_all: bool, as_json: bool) -> None:
    running_box = box.require_running_box()
    running_box.require_same_version()
    # Not as root, which parses nothing of the agent's, nor as the agent, which could tamper with
    # it.
    argv = ["clide", "blocked", "--json"]
    listing = json.loads(running_box.check_output(*argv, user=accounts.AUDIT_USER))
    for row in listing["blocked"]:
        row["command"] = row["entry"] and output.format_clide_command("allow", row["entry"])
    if as_json:
        output.print_json(listing)
    else:
        print_report(listing, show_all=list_all)
