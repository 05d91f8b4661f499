"""Records a project's remotes and ecosystems at its first boot, before any agent has run in it."""

import json
import logging
import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path, PurePath
from typing import NamedTuple

from clide.catalog.providers import load_presets
from clide.policy.go_modules import is_module_path
from clide.policy.syntax import parse_entry
from clide.runtime import paths
from clide.runtime.git_layout import detect_layout
from clide.util import mounts
from clide.util.errors import ClideError, StorageError
from entrypoint.common import files
from entrypoint.provision.workspace import Owner

_VERSION = 1
_READER_TIMEOUT_SECONDS = 30
_SCAN_TIMEOUT_SECONDS = 10
_ECOSYSTEM_LINE = re.compile(r"(\S+) ([A-Za-z0-9_./@+?-]{1,60})")

log = logging.getLogger(__name__)


@dataclass
class _Record:
    # Until this time, of an upgrade or a restore, agents may have run in any project. Otherwise 0.
    unrecorded_until: float
    entries_by_project: dict[str, list[str]]
    ecosystems_by_project: dict[str, dict[str, str]] = field(default_factory=dict)
    # Found at the project's first boot, but an agent could have added their files.
    unrecorded_presets_by_project: dict[str, list[str]] = field(default_factory=dict)
    # A rename keeps a directory's inode and birth time, which identifies a project with no remote.
    directory_ids_by_project: dict[str, str] = field(default_factory=dict)


class ProjectRecord(NamedTuple):
    # Maps the `repo:` entry of each recorded or current remote to whether it is recorded.
    remotes: dict[str, bool]
    # Maps each recorded `@preset` and Go module to the file that had it.
    ecosystems: dict[str, str]
    unrecorded_presets: list[str]


def load_project_record(owner: Owner, environment: Mapping[str, str]) -> ProjectRecord:
    record, project = _read_record(paths.REMOTES), _get_project_key(environment)
    with ThreadPoolExecutor(1) as pool:
        # Only a project's first boot scans it.
        is_first_boot = project not in record.entries_by_project
        scan = pool.submit(_read_current_ecosystems, owner) if is_first_boot else None
        current = list(_read_current_entries(owner, environment))
        load_presets()  # Cached for the scan's result, and for the policy.
    if scan:
        _add_project(record, project, current, scan.result())
        _write_record(paths.REMOTES, record)
    return ProjectRecord(
        dict.fromkeys(current, False) | dict.fromkeys(record.entries_by_project[project], True),
        record.ecosystems_by_project.get(project, {}),
        record.unrecorded_presets_by_project.get(project, []),
    )


def mark_record_restored(path: Path) -> None:
    """A backup's record at `path` lacks later projects, and a project may have been moved."""
    with suppress(ClideError):  # The next boot reports a damaged record.
        _write_record(path, replace(_read_record(path), unrecorded_until=time.time()))


def _write_record(path: Path, record: _Record) -> None:
    text = json.dumps({"version": _VERSION, "fields": asdict(record)})
    files.write_file(path, text, mode=0o600, durable=True)


def _read_record(path: Path) -> _Record:
    try:
        stored = json.loads(path.read_text())
        if stored["version"] != _VERSION:
            raise ValueError
        return _Record(**stored["fields"])
    except FileNotFoundError:
        # Every boot creates the audit directory before it starts the agent.
        return _Record(time.time() if paths.AUDIT.exists() else 0, {})
    except (ValueError, KeyError, TypeError):
        raise StorageError(
            f"{paths.REMOTES} in the state volume is damaged or from a newer clide."
            " Update clide, or delete that file and allow its entries with `clide allow`."
        ) from None


def _get_project_key(environment: Mapping[str, str]) -> str:
    """Not `get_project_id`: another spelling of PROJECT_DIR must not start a new record."""
    mount_source = ["/", *mounts.get_mount_sources(paths.WORKSPACE)][-1]
    if mount_source != "/":
        return mount_source
    return "disk:" + os.path.normpath(environment.get("PROJECT_DIR") or "workspace")


def _add_project(
    record: _Record, project: str, current: list[str], ecosystems: dict[str, str]
) -> None:
    """Leave out what an agent could have added before this project's first recorded boot."""
    inode, birth_time = _stat_workspace()
    directory_id = f"{inode}:{birth_time!r}"
    related = [
        other
        for other, entries in record.entries_by_project.items()
        if PurePath(project).is_relative_to(other)
        or PurePath(other).is_relative_to(project)
        # A shared remote: the project may have been moved, or restored on another machine.
        or not set(entries).isdisjoint(current)
        or record.directory_ids_by_project.get(other) == directory_id
    ]
    may_have_hosted_agent = related or (
        record.unrecorded_until and birth_time <= record.unrecorded_until
    )
    if may_have_hosted_agent:
        trusted = {entry for other in related for entry in record.entries_by_project[other]}
        trusted.update(*(record.ecosystems_by_project.get(other, ()) for other in related))
        current = [entry for entry in current if entry in trusted]
        record.unrecorded_presets_by_project[project] = [
            item for item in ecosystems if item.startswith("@") and item not in trusted
        ]
        ecosystems = {item: file for item, file in ecosystems.items() if item in trusted}
    record.entries_by_project[project] = current
    record.ecosystems_by_project[project] = ecosystems
    if birth_time:  # An inode number alone is reused.
        record.directory_ids_by_project[project] = directory_id


def _stat_workspace() -> tuple[int, float]:
    """Return its inode and birth time, which is 0 if the file system does not keep it."""
    output = subprocess.check_output(["/usr/bin/stat", "--format=%i %.9W", paths.WORKSPACE])
    inode, birth_time = output.split()
    return int(inode), float(birth_time)


def _read_current_entries(owner: Owner, environment: Mapping[str, str]) -> Iterator[str]:
    layout = detect_layout(paths.WORKSPACE, environment)
    git_directory = layout.box_common_directory
    if layout.is_linked:
        git_directory = layout.get_mirror_path(layout.host_git_directory)
    arguments = ["clide.agent.remote_reader", str(paths.WORKSPACE), git_directory]
    result = _run_reader(owner, arguments, _READER_TIMEOUT_SECONDS)
    if result.returncode:
        log.warning(
            "Cannot read the project's git remotes. Check that `git remote -v` works in it."
        )
    for line in result.stdout.decode("ascii", "replace").split():
        with suppress(ValueError):
            entry = parse_entry(line)
            if entry.repository and not entry.removes and "*" not in line:
                yield str(entry)


def _read_current_ecosystems(owner: Owner) -> dict[str, str]:
    arguments = ["clide.agent.ecosystem_reader", str(paths.WORKSPACE)]
    result = _run_reader(owner, arguments, _SCAN_TIMEOUT_SECONDS)
    if result.returncode:
        log.warning(
            "The scan for the project's ecosystems did not finish in %d s."
            " `clide blocked` shows any preset that is missing.",
            _SCAN_TIMEOUT_SECONDS,
        )
    presets = {f"@{name}" for name in load_presets()}
    lines = map(_ECOSYSTEM_LINE.fullmatch, result.stdout.decode("ascii", "replace").split("\n"))
    return {m[1]: m[2] for m in lines if m and (m[1] in presets or is_module_path(m[1]))}


def _run_reader(
    owner: Owner, module_arguments: list[str], timeout_seconds: int
) -> subprocess.CompletedProcess[bytes]:
    # `timeout` also ends git, which blocks if the agent has replaced a file with a FIFO.
    command = ["/usr/bin/timeout", "--signal=KILL", str(timeout_seconds)]
    return subprocess.run(
        [*command, sys.executable, "-I", "-m", *module_arguments],
        # The agent's global git configuration must not apply.
        env={"HOME": "/nonexistent", "GIT_CONFIG_NOSYSTEM": "1"},
        user=owner.uid,
        group=owner.gid,
        extra_groups=[],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        check=False,
    )
