"""The Typer application: argument checks, global options, help and completion."""

import sys
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from clide.host.cli import commands, passthrough, projects
from clide.util.errors import InvalidInputError

# Representable exactly in JSON, SQLite, Docker and the box's Python.
MAX_INTEGER = 2**31 - 1
# These string parameters hold file names or shell text, in which any byte is valid.
_BYTE_STRING_PARAMETERS = {
    ("diff", "arguments"),
    ("undo", "arguments"),
    ("explain", "shell_command"),
}


def add_argument_checks(command: Any) -> None:
    """`command` is a Click command or group. Typer does not export their types."""
    for parameter in command.params:
        parameter.callback = partial(_check_parameter, parameter.callback)
    for subcommand in getattr(command, "commands", {}).values():
        add_argument_checks(subcommand)


def _check_parameter(next_callback: Any, context: Any, parameter: Any, value: object) -> object:
    """No message repeats the value, which may be a secret in the wrong position."""
    accepts_bytes = (context.command.name, parameter.name) in _BYTE_STRING_PARAMETERS
    for item in value if isinstance(value, list | tuple) else [value]:
        if isinstance(item, int) and abs(item) > MAX_INTEGER:
            raise InvalidInputError(
                f"{_get_display_name(parameter)} is out of range."
                f" Specify a number from 0 to {MAX_INTEGER}."
            )
        if isinstance(item, str) and not accepts_bytes and _has_undecodable_bytes(item):
            raise InvalidInputError(
                f"{_get_display_name(parameter)} contains bytes that are not valid"
                f" {sys.getfilesystemencoding().upper()}. Check the terminal's encoding."
            )
    return next_callback(context, parameter, value) if next_callback else value


def _get_display_name(parameter: Any) -> str:
    if parameter.param_type_name == "option":
        return str(max(parameter.opts, key=len))
    return str(parameter.metavar or parameter.name).upper().strip("[].")


def _has_undecodable_bytes(text: str) -> bool:
    """Python maps each such byte of argv to a lone surrogate."""
    return any("\ud800" <= character <= "\udfff" for character in text)


class _RootGroup(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        """List the commands under headings, which Typer itself does only with Rich output."""
        name_width = max(map(len, self.commands))
        for heading, names in commands.NAMES_BY_HEADING.items():
            rows = [
                (name.ljust(name_width), self.commands[name].get_short_help_str(sys.maxsize))
                for name in names
                if name in self.commands
            ]
            with formatter.section(heading):
                formatter.write_dl(rows)


def run_command(arguments: list[str]) -> None:
    command = typer.main.get_command(build_app(arguments[0] if arguments else ""))
    add_argument_checks(command)
    command(arguments, prog_name="clide")


def build_app(command_name: str) -> typer.Typer:
    """Import only `command_name`. Help, completion and an unknown name need every command."""
    app = typer.Typer(
        cls=_RootGroup,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_declare_global_options)
    for name in [command_name] if command_name in commands.MODULE_NAMES else commands.MODULE_NAMES:
        module = import_module(f"{commands.__name__}.{name}")
        if hasattr(module, "app"):
            app.add_typer(module.app, name=name)
            continue
        context_settings = getattr(module, "CONTEXT_SETTINGS", None)
        # Without an explicit short_help, the command list shows only the first sentence.
        summary = module.run_command.__doc__
        app.command(name, short_help=summary, context_settings=context_settings)(module.run_command)
    for name, summary in passthrough.get_summaries().items():
        app.command(name, help=summary, short_help=summary)(_run_passthrough)
    return app


def _run_passthrough(context: typer.Context) -> None:
    passthrough.run_command(str(context.info_name), context.args)


def _print_version(context: typer.Context, is_requested: bool) -> None:
    if is_requested and not context.resilient_parsing:
        from clide.host.cli.startup.source_tree import read_version

        print(f"clide {read_version()}")
        raise typer.Exit


def _declare_global_options(
    env_file: Annotated[
        Path | None,
        typer.Option(envvar=projects.ENV_FILE_VARIABLE, help="Select the box by its .env file."),
    ] = None,
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version and exit."
        ),
    ] = False,
) -> None:
    """Run AI coding agents in a hardened container (a box).

    The current directory selects the box.
    """
