"""The kernel's mount table, which identifies a directory independently of the path used to mount
it.
"""

import hashlib
import json
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePath


@dataclass(frozen=True)
class Mount:
    device: str
    source: PurePath
    target: PurePath


def read_mount_table() -> Iterator[Mount]:
    for line in Path("/proc/self/mountinfo").read_text(errors="replace").splitlines():
        device, source, target = (
            re.sub(r"\\([0-7]{3})", lambda octal: chr(int(octal[1], 8)), field)
            for field in line.split(" ")[2:5]
        )
        yield Mount(device, PurePath(source), PurePath(target))


def get_mount_sources(target: Path) -> list[str]:
    return [str(mount.source) for mount in read_mount_table() if mount.target == target]


def get_project_id(workspace: Path, project_dir: str) -> str:
    """A mount source is relative to its own file system, so `project_dir` is hashed too."""
    normalized_path = os.path.normpath(project_dir or "workspace")
    return hashlib.sha256(
        json.dumps([get_mount_sources(workspace), normalized_path]).encode()
    ).hexdigest()[:16]
