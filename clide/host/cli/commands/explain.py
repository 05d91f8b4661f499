import json
import sys
from typing import Annotated

import typer

from clide.host.cli import box, output
from clide.host.cli.options import AsJson
from clide.lib.denials.attempt import parse_attempt
from clide.lib.denials.explanation import FIREWALL_OFF, explain_attempt, format_explanation
from clide.lib.guard.context import CallContext
from clide.policy.allowlist import Policy


def run_command(
    url: Annotated[str | None, typer.Argument(help="A URL, a host, or HOST:PORT.")] = None,
    method: Annotated[
        str | None, typer.Option("--method", "-X", help="The HTTP method. Default: GET.")
    ] = None,
    shell_command: Annotated[
        str | None,
        typer.Option("--command", help="Check a shell command against the guard; - reads stdin."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Explain whether a request (exit 3 if denied) or a command (exit 1) is allowed."""
    if url is not None and shell_command is None:
        _explain_request(url, method, as_json)
    elif shell_command is not None and url is None and method is None:
        _explain_command(shell_command, as_json)
    else:
        raise typer.BadParameter("Specify either a URL, or --command with the command in quotes.")


def _explain_command(text: str, as_json: bool) -> None:
    from clide.lib.guard.commands import MAX_COMMAND_BYTES, evaluate_command

    if text == "-":
        text = sys.stdin.buffer.read(MAX_COMMAND_BYTES + 1).decode(errors="surrogateescape")
    denial = evaluate_command(text, CallContext())
    if as_json:
        rule, reason = (denial.rule, denial.reason) if denial else (None, None)
        output.print_json({"allowed": not denial, "rule": rule, "reason": reason})
    else:
        print(f"Refused ({denial.rule}). {denial.reason}" if denial else "Allowed.")
    sys.exit(1 if denial else 0)


def _explain_request(url: str, method: str | None, as_json: bool) -> None:
    attempt, running_box = parse_attempt(url, method), box.require_running_box()
    running_box.require_same_version()
    if running_box.run_control_command("status")["firewall"]:
        explanation = explain_attempt(
            Policy.from_json(json.dumps(running_box.run_control_command("policy"))), attempt
        )
    else:
        explanation = FIREWALL_OFF
    if explanation.allow:
        explanation = explanation._replace(
            command=output.format_clide_command("allow", explanation.allow)
        )
    if as_json:
        output.print_json(explanation._asdict())
    else:
        print(*format_explanation(explanation), sep="\n")
    sys.exit(0 if explanation.allowed else 3)
