from typing import Any

from clide.host.cli import container_states, env_file, output, projects
from clide.host.cli.container_states import RUNNING, Container
from clide.host.cli.options import AsJson


def run_command(as_json: AsJson = False) -> None:
    """List all projects and the state of their containers."""
    containers = container_states.list_containers()
    rows = [_build_row(record, containers) for record in sorted(projects.list_records())]
    if as_json:
        output.print_json(rows)
        return
    output.print_table(
        ["NAME", "STATE", "ADDRESS", "DIRECTORY"],
        ((row["name"], row["state"], _format_address(row), row["workspace"]) for row in rows),
    )


def _build_row(record: projects.ProjectRecord, all_containers: list[Container]) -> dict[str, Any]:
    containers = [c for c in all_containers if c.project_directory == str(record.project.directory)]
    states = container_states.get_service_states(containers)
    active_services = {c.service for c in containers if c.state in (RUNNING, "paused")}
    problems = container_states.describe_problems(states) if active_services else ["stopped"]
    return {
        "name": record.name,
        "running": "web" in active_services,
        "state": ", ".join(problems) or RUNNING,
        "containers": states,
        "address": _read_address(record.project),
        "workspace": str(record.workspace),
        "settings": str(record.project.env_file),
    }


def _format_address(row: dict[str, Any]) -> str:
    is_unreachable = row["running"] and row["containers"]["caddy"] != RUNNING
    return "none; run `clide up`" if is_unreachable else str(row["address"])


def _read_address(project: projects.Project) -> str:
    values = {
        line.name: line.value
        for line in env_file.parse_assignments(env_file.read_content(project.env_file))
    }
    return values.get("CADDY_HOSTNAME") or values.get("TTYD_PORT") or "127.0.0.1:7681"
