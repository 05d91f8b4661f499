"""Generate the reference pages for settings and commands from the code."""

import argparse
import ast
import inspect
import re
from collections.abc import Callable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

import typer.main

from clide.catalog.chat_platforms import PLATFORMS
from clide.catalog.providers import load_providers
from clide.host.cli import parser
from clide.policy import joined_relay
from clide.settings.model import Settings
from clide.util import console
from clide.util.errors import ClideError

PROJECT = Path(__file__).parents[2]
_GENERATED_SECTION = re.compile(r"(<!-- From here.*?-->\n).*?(<!-- End -->)", re.DOTALL)


def read_example_values() -> dict[str, str]:
    """.env.example shows each default, commented out.

    A test compares them with the real defaults.
    """
    example = (PROJECT / ".env.example").read_text()
    return dict(re.findall(r"^#([A-Z_]+)=(.*)$", example, re.MULTILINE))


def render_settings() -> Iterator[str]:
    defaults, meanings = read_example_values(), _read_field_docstrings()
    yield _format_row("Setting", "Default", "An edit", "Meaning")
    yield "|---|---|---|---|"
    for name in Settings.list_names():
        if name not in meanings:
            raise ClideError(
                f"{name} has no description. Put a docstring below its field in the model."
            )
        edit = "restart" if name in Settings.list_restart_names() else "live"
        yield _format_row(
            _format_code(name), _format_code(defaults.get(name, "")), edit, meanings[name]
        )
    for provider in load_providers().values():
        meaning = f"A brokered [key](keys.md) for {provider.title}."
        yield _format_row(", ".join(map(_format_code, provider.placeholders)), "", "live", meaning)
    yield _format_row(
        _format_code(joined_relay.TOKEN_VARIABLE),
        "",
        "live",
        "The box's brokered token for `CLIDE_RELAY`.",
    )
    for platform in PLATFORMS.values():
        meaning = f"Turns on [chat](chat.md) with {platform.title}."
        yield _format_row(", ".join(map(_format_code, platform.token_names)), "", "live", meaning)


def render_commands() -> Iterator[str]:
    yield from _render_command("clide", typer.main.get_command(parser.build_app("")))


def _render_command(name: str, command: Any) -> Iterator[str]:
    context = command.make_context(name, [], resilient_parsing=True)
    children = getattr(command, "commands", {})
    yield f"\n## `{name}`\n\n{' '.join((command.help or '').split())}"
    records = [
        record for parameter in command.params if (record := parameter.get_help_record(context))
    ]
    if rows := [_format_row(_format_code(usage), meaning) for usage, meaning in records]:
        yield from ("", _format_row("Argument or option", "Meaning"), "|---|---|", *rows)
    for child, subcommand in sorted(children.items()):
        if not subcommand.hidden:
            yield from _render_command(f"{name} {child}", subcommand)


def _read_field_docstrings() -> dict[str, str]:
    """Parse the source here, because pydantic would do so at every start of the box."""
    (model,) = ast.parse(inspect.getsource(Settings)).body
    assert isinstance(model, ast.ClassDef)
    docstrings = {}
    for pair in pairwise(model.body):
        match pair:
            case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(ast.Constant(str(text))):
                docstrings[name.upper()] = text
    return docstrings


def _format_code(text: str) -> str:
    return f"`{text}`" if text else ""


def _format_row(*cells: str) -> str:
    return "| " + " | ".join(" ".join(cell.split()).replace("|", r"\|") for cell in cells) + " |"


PAGES: dict[str, Callable[[], Iterator[str]]] = {
    "docs/settings.md": render_settings,
    "docs/commands.md": render_commands,
}


def render_page(page: str) -> str:
    body = "\n".join(PAGES[page]()).strip()
    return _GENERATED_SECTION.sub(
        lambda match: f"{match[1]}\n{body}\n\n{match[2]}", (PROJECT / page).read_text()
    )


def main() -> None:
    argparse.ArgumentParser(prog="scripts/docs", description=__doc__).parse_args()
    for page in PAGES:
        (PROJECT / page).write_text(render_page(page))


if __name__ == "__main__":
    console.run_command_and_exit(main)
