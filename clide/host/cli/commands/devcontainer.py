import shlex
from typing import Annotated

import typer

from clide.host.cli import output, passthrough
from clide.host.cli.compose import Compose
from clide.host.cli.editor import configuration, files, target
from clide.host.cli.options import AsJson
from clide.host.cli.startup import workspace
from clide.util import console
from clide.util.errors import ConflictError


def run_command(
    attach_name: Annotated[str, typer.Option(configuration.ATTACH_OPTION, hidden=True)] = "",
    as_json: AsJson = False,
) -> None:
    """Write a dev container configuration that attaches an editor to the box."""
    if attach_name:
        target.require_no_name_override(attach_name)
        target.require_no_rebuild()
    running_box = passthrough.ensure_box_running()
    project, compose = running_box.project, Compose(running_box.project)
    # Plain Compose may have started the box on a directory that contains these files, or clide
    # itself.
    workspace.validate_workspace(compose.get_workspace(), project.directory)
    target.require_only_match(running_box, compose.name)
    has_changed = files.write_configuration(
        project, compose.name, target.get_agent_user(running_box)
    )
    if attach_name:
        if has_changed:
            raise ConflictError(
                "The editor read an outdated configuration, which has been regenerated. Open it"
                " again."
            )
        return
    directory = str(files.get_editor_directory(project))
    vscode = [
        "env",
        "-u",
        "SSH_AUTH_SOCK",
        "code",
        f"--user-data-dir={files.ensure_vscode_data_directory()}",
        directory,
    ]
    if not as_json:
        console.print_message(
            "An attached editor trusts the box, so a hostile agent can reach your machine through"
            " it; see docs/editors.md. Run this, and choose Reopen in Container:"
        )
    result = {"folder": directory, "labels": target.get_labels(compose.name), "vscode": vscode}
    output.print_result(result, shlex.join(vscode), as_json=as_json)
