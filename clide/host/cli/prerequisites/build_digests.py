"""Podman's build cache ignores the files that a step mounts, and would reuse outdated source.

Their digests are therefore passed as build arguments, declared before those steps.
"""

import os
from collections.abc import Iterable
from hashlib import sha256
from pathlib import Path

DIGEST_DIRECTORIES = {
    "CLIDE_TOOLS_DIGEST": ("image", "requirements"),
    "CLIDE_CODE_DIGEST": ("clide", "entrypoint", "firewall"),
}
_EXCLUDED_DIRECTORY_NAMES = {"__pycache__", "node_modules", "dist"}


def get_build_options(context: Path) -> list[str]:
    return [
        f"--build-arg={name}={_compute_digest(context, root_names)}"
        for name, root_names in DIGEST_DIRECTORIES.items()
    ]


def _compute_digest(context: Path, root_names: Iterable[str]) -> str:
    digest = sha256()
    for root_name in root_names:
        for directory, subdirectory_names, names in os.walk(context / root_name):
            subdirectory_names[:] = sorted(set(subdirectory_names) - _EXCLUDED_DIRECTORY_NAMES)
            for file in filter(Path.is_file, (Path(directory, name) for name in sorted(names))):
                digest.update(bytes(file.relative_to(context)) + b"\0")
                digest.update(sha256(file.read_bytes()).digest())
    return digest.hexdigest()[:16]
