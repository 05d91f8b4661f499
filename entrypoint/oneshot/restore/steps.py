"""The steps that `clide restore` runs in a volume, which is the working directory."""

import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from dataclasses import asdict
from pathlib import Path
from typing import IO

from clide.lib.auth.revocation_log import get_log_path
from clide.runtime import paths
from entrypoint.common import files
from entrypoint.oneshot.restore.merge import AccessReport, merge_store
from entrypoint.oneshot.restore.stores import CHAT_DIRECTORY, CHAT_STORES, ROOT_STORES
from entrypoint.provision import project_record
from firewall.common import layout

_CA_FILE = paths.CERTIFICATE_AUTHORITY.relative_to(paths.STATE) / "authority-v1.pem"
_STORE_FILES = [store.relative_path for store in (*ROOT_STORES, *CHAT_STORES)]
_ACCESS_FILES = [
    _CA_FILE,
    *_STORE_FILES,
    *map(get_log_path, _STORE_FILES),
    *(Path(f"{store.relative_path}-journal") for store in CHAT_STORES),
]


def preview_restore(
    volume: Path, snapshot: Path, backup_tar: IO[bytes], backup_time: float
) -> AccessReport:
    """Merge temporary copies, so that the volume can be read-only and in use."""
    with tempfile.TemporaryDirectory() as temp_directory:
        os.chmod(temp_directory, 0o711)
        current_root, backup_root = Path(temp_directory, "current"), Path(temp_directory, "backup")
        _copy_access_files(snapshot if _is_resuming(volume, snapshot) else volume, current_root)
        _extract_access_files(backup_tar, backup_root)
        return _merge_access(volume, current_root, backup_root, backup_time)


def apply_revocations(
    volume: Path, snapshot: Path, staging_root: Path, backup_time: float
) -> AccessReport:
    """An interrupted swap deletes the current files, so a retry reads their snapshot."""
    if not _is_resuming(volume, snapshot):
        shutil.rmtree(snapshot, ignore_errors=True)
        _copy_access_files(volume, snapshot)
    project_record.mark_record_restored(staging_root / paths.REMOTES.relative_to(paths.STATE))
    return _merge_access(volume, snapshot, staging_root, backup_time)


def were_keys_rotated(volume: Path, key_paths: list[Path], backup_time: float) -> bool:
    """Return whether the volume predates the backup, yet each of its keys is newer.

    A new machine's volume and keys are created together, so they are no rotation.
    """
    birth_time = float(subprocess.check_output(["stat", "--format=%.9W", volume]))
    key_times = [path.stat().st_mtime for path in key_paths]
    return 0 < birth_time < backup_time < min(key_times, default=0)


def _is_resuming(volume: Path, snapshot: Path) -> bool:
    return (volume / paths.RESTORE_MARKER_NAME).exists() and snapshot.exists()


def _merge_access(
    volume: Path, current_root: Path, backup_root: Path, backup_time: float
) -> AccessReport:
    report = AccessReport()
    for root in (current_root, backup_root):
        root.chmod(0o711)
        for relative_path in _ACCESS_FILES:
            (root / relative_path).parent.mkdir(0o700, exist_ok=True)
        os.chown(root / CHAT_DIRECTORY, layout.CHAT_UID, -1)
    for store in ROOT_STORES:
        merge_store(store, current_root, backup_root, report)
    with files.switch_user(layout.CHAT_UID, layout.CHAT_UID):
        for store in CHAT_STORES:
            merge_store(store, current_root, backup_root, report)
    current_ca, backup_ca = current_root / _CA_FILE, backup_root / _CA_FILE
    if current_ca.exists() and were_keys_rotated(volume, [current_ca], backup_time):
        shutil.copy2(current_ca, backup_ca)
        report.still_revoked.append("the box's previous CA key")
    elif backup_ca.exists() and _read_if_present(current_ca) != backup_ca.read_bytes():
        report.revived.append("the backup's CA key")
    return report


def _read_if_present(path: Path) -> bytes:
    return path.read_bytes() if path.exists() else b""


def _copy_access_files(source_root: Path, target_root: Path) -> None:
    target_root.mkdir(0o700)
    if existing_paths := [path for path in _ACCESS_FILES if os.path.lexists(source_root / path)]:
        command: list[str | Path] = ["cp", "--archive", "--parents", *existing_paths, target_root]
        subprocess.run(command, cwd=source_root, check=True)


def _extract_access_files(backup_tar: IO[bytes], target_root: Path) -> None:
    target_root.mkdir(0o700)
    with tarfile.open(fileobj=backup_tar, mode="r|") as archive:
        for member in archive:
            if member.isfile() and (relative_path := Path(member.name)) in _ACCESS_FILES:
                path, content = target_root / relative_path, archive.extractfile(member)
                assert content
                path.parent.mkdir(exist_ok=True)
                path.write_bytes(content.read())
                os.chown(path, member.uid, member.gid)


def _run_step(step: str, backup_time: float, *names: str) -> object:
    volume = Path.cwd()
    directories = [volume / name for name in names]
    if step == "preview":
        return asdict(preview_restore(volume, directories[0], sys.stdin.buffer, backup_time))
    if step == "apply":
        return asdict(apply_revocations(volume, directories[0], directories[1], backup_time))
    return were_keys_rotated(volume, list(volume.glob("caddy/**/*.key")), backup_time)


def print_step_result(step: str, backup_time: float, *arguments: str) -> None:
    try:
        print(json.dumps(_run_step(step, backup_time, *arguments)))
    except (OSError, tarfile.TarError, subprocess.CalledProcessError) as error:
        sys.exit(f"Cannot compare the backup's access with the box's: {error}")
