"""Runs `clide-oneshot restore`, which keeps a restore from reviving revoked access."""

import json
import shutil
from dataclasses import dataclass, replace
from typing import IO, Any

from clide.host.cli import process
from clide.host.cli.backup.archive import Archive
from clide.host.cli.backup.volume import SNAPSHOT_DIRECTORY, STAGING_DIRECTORY, Volume
from clide.util import console
from clide.util.errors import escape_text

# SETUID and SETGID are for opening the chat service's files as its uid.
_RUN_OPTIONS = (
    "--tmpfs=/tmp",
    *(f"--cap-add={name}" for name in ("CHOWN", "FOWNER", "FSETID", "SETUID", "SETGID")),
)
_RUN_STEP = '"$@"'
# With --force, the plain tar of a version 1 backup passes through.
_RUN_STEP_ON_TAR = 'zstd --decompress --force --stdout | { "$@"; cat >/dev/null; }'


@dataclass(frozen=True)
class RestorePreview:
    still_revoked: list[str]
    revived: list[str]
    lost: list[str]
    has_rotated_caddy_keys: bool


def preview_restore(backup: Archive, state_volume: Volume, caddy_volume: Volume) -> RestorePreview:
    with backup.open_member("state") as state_tar:
        report = _run_step(state_volume, backup, "preview", SNAPSHOT_DIRECTORY, stdin=state_tar)
    has_rotated_caddy_keys = _run_step(caddy_volume, backup, "check-caddy-keys")
    if has_rotated_caddy_keys:
        report["still_revoked"].append("Caddy's previous keys")
    return RestorePreview(**report, has_rotated_caddy_keys=has_rotated_caddy_keys)


def print_preview(preview: RestorePreview) -> None:
    for heading, descriptions in (
        ("These were revoked or restricted after the backup, and remain so", preview.still_revoked),
        ("These are not in the backup, and would be removed or reverted", preview.lost),
        ("These are not in effect now, and would grant access again", preview.revived),
    ):
        if descriptions:
            console.print_message("\n  ".join([f"{heading}:", *map(escape_text, descriptions)]))
    caddy_note = "" if preview.has_rotated_caddy_keys else ", and so do Caddy's keys"
    console.print_message(
        f"Any login that was stored in the agent's home comes back with it{caddy_note}."
    )


def apply_revocations(backup: Archive, state_volume: Volume) -> None:
    """Edit the staged state. The box must be stopped, so that no revocation can follow."""
    _run_step(state_volume, backup, "apply", SNAPSHOT_DIRECTORY, STAGING_DIRECTORY)


def _run_step(
    volume: Volume, backup: Archive, step: str, *arguments: str, stdin: IO[bytes] | None = None
) -> Any:
    backup_time = str(backup.manifest.made.timestamp())
    command = ["clide-oneshot", "restore", step, backup_time, *arguments]
    volume = replace(volume, run_command=(*volume.run_command, *_RUN_OPTIONS))
    script = _RUN_STEP_ON_TAR if stdin else _RUN_STEP
    with volume.start_script(script, *command, is_writable=step == "apply") as (
        input_pipe,
        output_pipe,
    ):
        with process.suppress_broken_pipe(), input_pipe:
            if stdin:
                shutil.copyfileobj(stdin, input_pipe)
        output = output_pipe.read()
    return json.loads(output)
