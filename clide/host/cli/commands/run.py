from pathlib import Path
from typing import Annotated

import typer

from clide.host.cli import task_run
from clide.host.cli.options import AsJson


def run_command(
    prompt: Annotated[
        str | None, typer.Argument(help="The task. If omitted or -, it is read from stdin.")
    ] = None,
    files: Annotated[
        list[Path] | None, typer.Option("--file", help="Attach a file. Repeatable.")
    ] = None,
    agent: Annotated[
        str | None, typer.Option(help="The agent to run. Default: CLIDE_CHAT_AGENT.")
    ] = None,
    mode: Annotated[
        str | None, typer.Option(help="The permission mode. Default: CLIDE_MODE.")
    ] = None,
    path: Annotated[
        str | None, typer.Option(help="A directory in /workspace. Default: the current one.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Run one task with an agent and print its result. Ctrl+C stops it."""
    task_run.run_task(prompt, files or [], agent, mode, path, as_json=as_json)
