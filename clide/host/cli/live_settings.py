"""Saves a change to .env and waits until the running box has applied it."""

from collections.abc import Callable, Mapping

from clide.host.cli import box, env_file
from clide.host.cli.box import Box
from clide.host.cli.file_update import update_file
from clide.host.cli.projects import Project
from clide.settings import envfile
from clide.settings.model import Settings
from clide.util import console
from clide.util.errors import ClideError, ConflictError, build_error

_MAX_ATTEMPT_COUNT = 3


def parse_settings(content: bytes) -> Settings:
    return Settings.from_values(envfile.parse_env_file(content))


def find_reloadable_box(project: Project) -> Box | None:
    """Return the project's box if it is running and reloads .env on change."""
    if not (running_box := box.find_box(project)):
        return None
    running_box.wait_for_boot()
    return running_box if is_reloadable(running_box.run_control_command("status")) else None


def is_reloadable(status: Mapping[str, object]) -> bool:
    """Return whether a box with this `status` reloads .env on change, and warn if it does not."""
    if status["firewall"]:
        return True
    console.print_message(
        "The box is running with its firewall off (CLIDE_FIREWALL=0), so this change has no"
        " effect yet."
    )
    return False


def update_settings(
    project: Project, running_box: Box | None, transform: Callable[[bytes], bytes]
) -> bytes:
    """Apply `transform` to .env, wait until `running_box` enforces it, and return the new content.

    The caller holds the project's lock, which blocks other clide commands until then.
    """
    attempt_count = 0
    while True:
        content = update_file(project.env_file, transform)
        attempt_count += 1
        try:
            if running_box:
                running_box.sync_settings(content)
            return content
        except ClideError as error:
            if env_file.read_content(project.env_file) == content:
                raise build_error(error.code, f"Saved, but not yet active. {error}") from None
        if attempt_count == _MAX_ATTEMPT_COUNT:
            raise ConflictError(
                f"Another process rewrote .env after each of {attempt_count} attempts to edit it."
                " Run this again when that process has finished."
            )
