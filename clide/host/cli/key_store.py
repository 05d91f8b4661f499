"""Saves an API key to the project's .env or to the shared key file."""

from pathlib import Path

from clide.host.cli import env_file, live_settings, projects
from clide.host.cli.file_update import read_stable_content, update_file
from clide.host.cli.projects import Project
from clide.settings import envfile, keys
from clide.util import console, locks


def store_key(name: str, key: str, project: Project | None, *, shared: bool) -> Path:
    """Return the path written.

    A checkout reads no shared keys, and a project key overrides them.
    """
    keys.read_keys({name: key}, {name}, ())

    def set_project_key(content: bytes) -> bytes:
        content = env_file.set_values(content, {name: key})
        live_settings.parse_settings(content)
        return content

    if project and not (shared and project.is_managed and _is_inherited(project, name)):
        with locks.acquire_lock(project.directory):
            live_settings.update_settings(
                project, live_settings.find_reloadable_box(project), set_project_key
            )
        return project.env_file
    file = projects.get_shared_keys_path()
    with locks.acquire_lock(projects.create_private_directory(file.parent)):
        update_file(file, lambda content: env_file.set_values(content, {name: key}))
    if project and (running_box := live_settings.find_reloadable_box(project)):
        running_box.run_control_command("sync")
    return file


def warn_if_key_unused(provider: str, name: str, project: Project | None) -> None:
    values = _read_project_values(project) if project else {}
    if project is None or project.is_managed:
        values = keys.merge_shared_keys(values, _read_shared_keys())
    content = env_file.read_content(project.env_file) if project else b""
    if provider in live_settings.parse_settings(content).clide_own_login:
        console.print_message(
            f"{name} is not used in this project until you remove {provider} from CLIDE_OWN_LOGIN."
        )
    elif name == "ANTHROPIC_API_KEY" and values.get("CLAUDE_CODE_OAUTH_TOKEN"):
        console.print_message(
            f"{name} is not used until you remove CLAUDE_CODE_OAUTH_TOKEN, which takes precedence."
        )


def _is_inherited(project: Project, name: str) -> bool:
    project_values = _read_project_values(project)
    return name not in project_values and name in keys.merge_shared_keys(
        project_values, _read_shared_keys() | {name: "any"}
    )


def _read_shared_keys() -> dict[str, str]:
    return envfile.parse_env_file(env_file.read_content(projects.get_shared_keys_path()))


def _read_project_values(project: Project) -> dict[str, str]:
    values = envfile.parse_env_file(read_stable_content(project.env_file))
    return {name: value for name, value in values.items() if value}
