from clide.host.cli import address, projects
from clide.host.cli.options import AsJson
from clide.host.cli.startup import up
from clide.util import console
from clide.util.errors import PrerequisiteError


def run_command(as_json: AsJson = False) -> None:
    """Rebuild with the latest agents and system packages, and restart. Keeps all data."""
    project = projects.get_selected_project()
    up.print_settings_path(project)
    if not up.can_build(project):
        raise PrerequisiteError(
            "There is no Dockerfile next to this .env. Run this for a full checkout."
        )
    with console.redirect_stdout_to_stderr():
        compose = up.build_and_start(project, rebuild=True, update=True)
    console.print_message("Updated. Other projects follow at their next `clide up`.")
    address.print_address(compose, as_json)
