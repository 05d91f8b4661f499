import getpass
import sys
from typing import Annotated

import typer

from clide.host.cli import box, output
from clide.host.cli.options import AsJson
from clide.lib.auth.users import Role
from clide.util.errors import InvalidInputError

# Typer would repeat an extra argument in its error, and that may be a password.
_CONTEXT_SETTINGS = {"allow_extra_args": True}
_MAX_INPUT_BYTES = 8192

UserName = Annotated[str, typer.Argument(metavar="NAME", help="The name to log in with.")]

app = typer.Typer(
    help="Manage the users who can log in to the browser terminal.", no_args_is_help=True
)


@app.command("add", context_settings=_CONTEXT_SETTINGS)
def add_user(
    context: typer.Context,
    name: UserName,
    role: Annotated[Role, typer.Option(help="The viewer role is read-only.")] = "operator",
    as_json: AsJson = False,
) -> None:
    """Add a user. The password is read without echo, or from stdin."""
    running_box = box.require_running_box()
    user = running_box.run_control_command("user", "add", name, role, stdin=_read_password(context))
    output.print_result(user, f"{name} can now log in, as {role}.", as_json=as_json)


@app.command("list")
def list_users(as_json: AsJson = False) -> None:
    """List the users, other than TTYD_USER."""
    listing = box.require_running_box().run_control_command("user", "list")
    if as_json or not listing["users"]:
        output.print_result(listing, "There are no named users.", as_json=as_json)
    else:
        output.print_table(
            ("NAME", "ROLE"), ((user["name"], user["role"]) for user in listing["users"])
        )


@app.command("passwd", context_settings=_CONTEXT_SETTINGS)
def change_password(context: typer.Context, name: UserName, as_json: AsJson = False) -> None:
    """Change a user's password, and end their sessions."""
    running_box = box.require_running_box()
    user = running_box.run_control_command("user", "passwd", name, stdin=_read_password(context))
    output.print_result(user, f"{name} has a new password, and is logged out.", as_json=as_json)


@app.command("role")
def change_role(
    name: UserName,
    role: Annotated[Role, typer.Argument(help="The viewer role is read-only.")],
    as_json: AsJson = False,
) -> None:
    """Change a user's role, and end their sessions."""
    user = box.require_running_box().run_control_command("user", "role", name, role)
    output.print_result(user, f"The role of {name} is {role}.", as_json=as_json)


@app.command("remove")
def remove_user(name: UserName, as_json: AsJson = False) -> None:
    """Remove a user, and end their sessions."""
    user = box.require_running_box().run_control_command("user", "remove", name)
    output.print_result(user, f"The named user {name} is removed.", as_json=as_json)


def _read_password(context: typer.Context) -> str:
    if context.args:
        raise InvalidInputError(
            "Specify only the name. Other users can see a password on the command line."
        )
    if not sys.stdin.isatty():
        piped = sys.stdin.buffer.read(_MAX_INPUT_BYTES).decode(errors="surrogateescape")
        password = piped.removesuffix("\n").removesuffix("\r")
    elif (password := getpass.getpass("Password: ")) != getpass.getpass("Again: "):
        raise InvalidInputError("The two passwords differ, so nothing has changed. Try again.")
    if not password:
        raise InvalidInputError(
            "No password was given, so nothing has changed. Type one, or pipe it in."
        )
    if not password.isprintable():
        raise InvalidInputError(
            "A browser cannot send that password. Enter one line of UTF-8 text."
        )
    return password
