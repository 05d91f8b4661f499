import time
from typing import Annotated, Any

import typer

from clide.host.cli import box, output
from clide.host.cli.options import AsJson
from clide.lib.auth import token_format
from clide.lib.auth.users import Role
from clide.util import console, durations
from clide.util.errors import InvalidInputError

TokenName = Annotated[str, typer.Argument(metavar="NAME", help="The token's name, not its secret.")]

app = typer.Typer(help="Manage Bearer tokens for the API.", no_args_is_help=True)


@app.command("add")
def add_token(
    name: TokenName,
    role: Annotated[Role, typer.Option(help="The viewer role is read-only.")] = "operator",
    duration: Annotated[
        str | None, typer.Option("--for", help="Expire after this duration, such as 30d.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Create a token and print it once."""
    _require_no_secret(name)
    seconds = 0 if duration is None else durations.parse_duration(duration)
    token_info = box.require_running_box().run_control_command(
        "token", "add", name, role, str(seconds)
    )
    output.print_result(token_info, token_info["token"], as_json=as_json)
    if not as_json:
        console.print_message(
            f"It acts as {role} {durations.format_validity_period(seconds)}, and is not shown"
            " again."
        )


@app.command("list")
def list_tokens(as_json: AsJson = False) -> None:
    """List the tokens, without their secrets."""
    listing = box.require_running_box().run_control_command("token", "list")
    if as_json or not listing["tokens"]:
        output.print_result(listing, "There are no tokens.", as_json=as_json)
    else:
        output.print_table(
            ("NAME", "ROLE", "CREATED", "EXPIRES"), map(_format_row, listing["tokens"])
        )


@app.command("revoke")
def revoke_token(name: TokenName, as_json: AsJson = False) -> None:
    """Revoke a token, and close its connections."""
    _require_no_secret(name)
    revoked = box.require_running_box().run_control_command("token", "revoke", name)
    output.print_result(revoked, f"{name} is revoked.", as_json=as_json)


def _require_no_secret(name: str) -> None:
    """A name becomes an argument in the box, where the agent can read it."""
    if token_format.contains_token(name):
        raise InvalidInputError(
            "That is a token's secret. Specify its name, which `clide token list` shows."
        )


def _format_row(token: dict[str, Any]) -> tuple[str, ...]:
    now = time.time()
    expiry = durations.format_expiry(token["expires"], now)
    return (
        token["name"],
        token["role"],
        f"{durations.format_approximate_duration(now - token['created'])} ago",
        expiry,
    )
