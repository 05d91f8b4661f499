"""Shared by `checkpoints`, `diff` and `undo`: their arguments, and requests to the service."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from clide.host.cli import projects, sidecar
from clide.host.cli.sidecar import Sidecar
from clide.ipc.checkpoints import Selection
from clide.ipc.protocol import Request, Result
from clide.lib.checkpoints.progress import ProgressLine
from clide.runtime import paths
from clide.util.errors import InvalidInputError, quote_text

SelectionArguments = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[ID] [PATH]...",
        help="ID is from `clide checkpoints`. Default: the checkpoint before the last run.",
        show_default=False,
    ),
]


@contextmanager
def open_sidecar() -> Iterator[Sidecar]:
    with sidecar.ensure_running(projects.get_selected_project()) as container:
        yield container


def send_request(container: Sidecar, request: Request[Result], title: str = "Working") -> Result:
    with ProgressLine(title) as progress:
        return container.send_request(paths.CHECKPOINTS_SOCKET, request, progress)


def parse_selection(arguments: list[str] | None) -> Selection:
    arguments = arguments or []
    has_id = bool(arguments) and bool(re.fullmatch("[0-9]{1,18}", arguments[0]))
    workspace = (
        projects.get_workspace(projects.get_selected_project()) if arguments[has_id:] else None
    )
    paths = [to_workspace_path(argument, workspace, Path.cwd()) for argument in arguments[has_id:]]
    return Selection(int(arguments[0]) if has_id else None, paths)


def to_workspace_path(user_path: str, workspace: Path | None, current_directory: Path) -> str:
    """Resolve against `current_directory` if it is in the project, else against its root."""
    if not user_path:
        raise InvalidInputError(
            "A path is empty. Specify a file or a directory, or omit the path to select everything."
        )
    project_root = workspace or Path("/workspace")
    path = Path(
        os.path.normpath(
            (current_directory if current_directory.is_relative_to(project_root) else project_root)
            / user_path
        )
    )
    for root in (project_root, Path("/workspace")):
        if path.is_relative_to(root):
            return path.relative_to(root).as_posix()
    raise InvalidInputError(
        f"{quote_text(user_path, 200)} is outside the project. Specify a path within it."
    )
