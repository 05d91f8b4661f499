from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

import typer

from clide.host.cli import address, process, projects, shutdown_report
from clide.host.cli.backup import archive, preconditions, revocations, volume
from clide.host.cli.backup.volume import Volume
from clide.host.cli.compose import Compose
from clide.host.cli.prerequisites import engine_info
from clide.host.cli.startup import networks, up
from clide.util import console, locks
from clide.util.errors import CanceledError, escape_text


def run_command(
    file: Annotated[Path, typer.Argument(help="A file from `clide backup`.")],
    yes: Annotated[bool, typer.Option("--yes", help="Skip the confirmation prompt.")] = False,
) -> None:
    """Restore the home, state, checkpoints and certificates, and start the box."""
    process.install_termination_handlers()
    project = projects.get_selected_project()
    preconditions.require_outside_workspaces(file, Compose(project))
    with archive.open_verified_archive(file) as backup:
        engine_defaults = engine_info.get_required_settings(engine_info.detect_engine_kind())
        settings, _ = up.prepare_settings(project, defaults=engine_defaults)
        compose = Compose(project, networks.get_compose_variables(settings.clide_networks))
        preconditions.require_images(compose)
        volumes = {key: Volume.from_compose(compose, key) for key in archive.VOLUME_KEYS}
        workspace = escape_text(str(compose.get_workspace()))
        identity = preconditions.query_identity(compose)
        created_at, source = (
            backup.manifest.made.astimezone(),
            escape_text(backup.manifest.workspace),
        )
        console.print_message(f"This backup is of {source}, from {created_at:%Y-%m-%d %H:%M}.")
        if not all(map(Volume.is_present, volumes.values())):
            compose.check_output("up", "--no-start", "--no-build", "--no-recreate")
        preview = revocations.preview_restore(backup, volumes["state"], volumes["caddy"])
        revocations.print_preview(preview)
        if preview.has_rotated_caddy_keys:
            del volumes["caddy"]
        question = f"Replace the home, logins, grants, audit log and checkpoints of {workspace}?"
        if not (yes or console.prompt_for_confirmation(question)):
            raise CanceledError("Nothing was restored. Answer y, or add --yes.")
        with (
            locks.acquire_lock(project.directory / "compose.yaml"),
            console.redirect_stdout_to_stderr(),
        ):
            shutdown_report.stop_box_and_report(compose)
            compose.check_output("stop")
            compose.check_output("up", "--no-start", "--no-build", "--no-recreate")
            _stage_backup(backup, volumes, identity)
            with volumes["state"].mark_restore_in_progress():
                volume.commit_staged_data(volumes.values())
    console.print_message("Restored. Starting the box.")
    with console.redirect_stdout_to_stderr():
        compose = up.build_and_start(project, rebuild=False)
    address.print_address(compose, as_json=False)


def _stage_backup(
    backup: archive.Archive, volumes: Mapping[str, Volume], new_identity: archive.Identity
) -> None:
    """Nothing is replaced until every volume has been unpacked."""
    old_identity = backup.manifest.identity
    owners = f"{old_identity.uid}:{old_identity.gid}", f"{new_identity.uid}:{new_identity.gid}"
    stores = (
        f"{old_identity.project}-{old_identity.uid}",
        f"{new_identity.project}-{new_identity.uid}",
    )
    try:
        volume.stage_volumes(volumes.values(), backup.open_member)
        volumes["home"].reassign_directory(old_identity.home, new_identity.home, *owners)
        volumes["checkpoints"].reassign_directory(*stores, *owners)
        revocations.apply_revocations(backup, volumes["state"])
    except BaseException:
        volume.discard_staged_data(volumes.values())
        console.print_message("Nothing was replaced. `clide up` starts the box as it was.")
        raise
