import logging
import os
import signal
import sys
import time
from pathlib import Path
from typing import Annotated, Any

import typer

from clide.host.cli import output, projects, standalone_relay
from clide.host.cli.box_relay import BoxRelay, format_join_instructions
from clide.host.cli.options import AsJson
from clide.host.cli.standalone_relay import StandaloneRelay
from clide.lib.relay.rights import Rights
from clide.util import console, durations
from clide.util.errors import ClideError, InvalidInputError, PrerequisiteError, escape_text

TokenName = Annotated[
    str, typer.Argument(metavar="NAME", help="The token's name, shown as the sender.")
]
DataOption = Annotated[
    Path | None,
    typer.Option(
        metavar="DIR", help="The relay's data directory. Default: ~/.local/share/clide/relay."
    ),
]
BoxOption = Annotated[
    bool, typer.Option("--box", help="Use the box's relay. The default with CLIDE_RELAY_SERVE.")
]
ChannelsOption = Annotated[
    list[str] | None,
    typer.Option(metavar="CHANNELS", help="Channel names, or patterns such as 'app:*'."),
]

app = typer.Typer(help="Run and manage a message relay between agents.", no_args_is_help=True)
token_app = typer.Typer(help="Manage the relay's tokens, one for each agent.", no_args_is_help=True)
app.add_typer(token_app, name="token")


@app.command("serve")
def serve_relay(
    stdio: Annotated[
        bool, typer.Option("--stdio", help="Serve one agent, whose token is in RELAY_TOKEN.")
    ] = False,
    host: Annotated[
        str | None, typer.Option(help="The address to listen on. Default: 127.0.0.1.")
    ] = None,
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="The port to listen on. Default: 8765.")
    ] = None,
    trusted_host: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A host name that agents connect to. Repeatable."),
    ] = None,
    tls_cert: Annotated[Path | None, typer.Option(help="A PEM certificate, for HTTPS.")] = None,
    tls_key: Annotated[Path | None, typer.Option(help="The certificate's private key.")] = None,
    retention: Annotated[
        str | None,
        typer.Option(
            metavar="TIME",
            help="How long to keep messages: 30d (default), another duration, or forever.",
        ),
    ] = None,
    audit_retention: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="How long to keep audit records. Default: 90d."),
    ] = None,
    data: DataOption = None,
) -> None:
    """Run a relay on this machine, until it is stopped."""
    if sys.platform == "win32":
        raise PrerequisiteError(
            "`clide relay serve` needs POSIX named pipes, which Windows lacks. Run it in WSL, or"
            " set CLIDE_RELAY_SERVE=true for a box."
        )
    # The SDK takes most of a second to import.
    import asyncio

    from clide.lib.relay import server
    from clide.lib.relay import stdio as stdio_transport
    from clide.lib.relay.callers import CallerRegistry
    from clide.lib.relay.core import RelayCore
    from clide.lib.relay.retention import RetentionPolicy

    logging.basicConfig(format="clide: %(message)s")
    # Otherwise a stdio client would delete what a server on the same data is configured to keep.
    default_retention = RetentionPolicy(0, 0) if stdio else RetentionPolicy()
    retention_policy = RetentionPolicy(
        _parse_retention(retention, default_retention.message_seconds),
        _parse_retention(audit_retention, default_retention.audit_seconds),
    )
    if stdio and (host or port is not None or trusted_host or tls_cert or tls_key):
        raise InvalidInputError(
            "--stdio listens on no address. Remove --host, --port, --trusted-host and the TLS"
            " options."
        )
    relay = _get_standalone_relay(data)
    relay.create_directory()
    if stdio:
        core = RelayCore(relay.database, retention_policy)
        callers = CallerRegistry(relay.path, relay.database, needs_token=False)
        secret = os.environ.get("RELAY_TOKEN", "")
        try:
            callers.identify_caller(secret)
        except ClideError as error:
            raise InvalidInputError(f"RELAY_TOKEN: {error}") from None
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # Python would wait for stdin's next line.
        asyncio.run(stdio_transport.serve_stdio(core, callers, secret))
    else:
        listening = server.ListenConfig(
            host or "127.0.0.1",
            8765 if port is None else port,
            trusted_host or (),
            tls_cert,
            tls_key,
        )
        server.run_server(relay.database, relay.path, listening, retention_policy)


@app.command("audit")
def show_audit_log(
    last: Annotated[int, typer.Option(min=1, max=1_000_000, help="The number of records.")] = 50,
    data: DataOption = None,
    in_box: BoxOption = False,
    as_json: AsJson = False,
) -> None:
    """Show the relay's audit log (sends, clears and denials), oldest first."""
    listing = _select_relay(data, in_box).read_audit_log(last)
    if as_json or not listing["records"]:
        output.print_result(listing, "There are no records.", as_json=as_json)
    else:
        columns = ("time", "actor", "action", "channel", "seq", "detail")
        rows = ([record[name] or "" for name in columns] for record in listing["records"])
        output.print_table([name.upper() for name in columns], rows)


@token_app.command("add")
def add_token(
    name: TokenName,
    read: ChannelsOption = None,
    write: ChannelsOption = None,
    clear: ChannelsOption = None,
    duration: Annotated[
        str | None, typer.Option("--for", help="Expire after this duration, such as 30d.")
    ] = None,
    data: DataOption = None,
    in_box: BoxOption = False,
    as_json: AsJson = False,
) -> None:
    """Create a token and print it once. By default it can read and write all channels."""
    rights = Rights.from_patterns(read or (), write or (), clear or ())
    seconds = 0 if duration is None else durations.parse_duration(duration)
    token_info = _select_relay(data, in_box).add_token(name, rights, seconds)
    output.print_result(token_info, token_info["token"], as_json=as_json)
    if not as_json:
        console.print_message(
            f"It sends as {name} {durations.format_validity_period(seconds)}, and is not shown"
            " again."
        )
        if "url" in token_info:
            console.print_message("\n".join(format_join_instructions(token_info["url"])))


@token_app.command("list")
def list_tokens(
    data: DataOption = None, in_box: BoxOption = False, as_json: AsJson = False
) -> None:
    """List the tokens and their permissions, without their secrets."""
    listing = _select_relay(data, in_box).list_tokens()
    if as_json or not listing["tokens"]:
        output.print_result(listing, "There are no relay tokens.", as_json=as_json)
    else:
        headings = ("NAME", "READ", "WRITE", "CLEAR", "EXPIRES")
        output.print_table(headings, map(_format_token_row, listing["tokens"]))


@token_app.command("revoke")
def revoke_token(
    name: TokenName,
    data: DataOption = None,
    in_box: BoxOption = False,
    as_json: AsJson = False,
) -> None:
    """Revoke a token, and close its pending waits and streams."""
    revoked = _select_relay(data, in_box).revoke_token(name)
    output.print_result(revoked, f"{name} is revoked.", as_json=as_json)


def _parse_retention(user_input: str | None, default_seconds: int) -> int:
    return (
        default_seconds
        if user_input is None
        else 0
        if user_input == "forever"
        else durations.parse_duration(user_input)
    )


def _get_standalone_relay(data: Path | None) -> StandaloneRelay:
    return StandaloneRelay(data or standalone_relay.get_default_directory())


def _select_relay(data: Path | None, in_box: bool) -> StandaloneRelay | BoxRelay:
    """Print which relay is used, so that nobody revokes a token on the wrong one."""
    if data and in_box:
        raise InvalidInputError("--data and --box select different relays. Specify only one.")
    if (
        box_relay := BoxRelay(projects.get_selected_project())
        if in_box
        else None
        if data
        else BoxRelay.find_enabled_relay()
    ):
        console.print_message(f"Using {box_relay.title}.")
        return box_relay
    relay = _get_standalone_relay(data)
    console.print_message(f"Using the standalone relay in {escape_text(str(relay.path))}.")
    return relay


def _format_token_row(token_info: dict[str, Any]) -> tuple[str, ...]:
    rights = (",".join(token_info[right]) or "-" for right in ("read", "write", "clear"))
    return token_info["name"], *rights, durations.format_expiry(token_info["expires"], time.time())
