"""Unpacks Debian packages into the tree."""

import os
import re
import stat
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from clide.agent.packages import apt, relocation
from clide.agent.packages.tree import DebianPackage, Manifest
from clide.util import console

_UNPACK_THREAD_COUNT = 4
_ALTERNATIVE = re.compile(r"--(?:install|slave) (/\S+) \S+ (/\S+)")
# Scripts build the arguments in loops and variables, so the shell evaluates them, with no commands.
_TRACE_ALTERNATIVES = """
exec 9>&1 >/dev/null
PATH=/nonexistent
set() { :; }
.() { :; }
update-alternatives() { echo "$*" >&9; }
source "$1" configure ""
"""


def synchronize_packages(tree: Path, manifest: Manifest, versions: dict[str, str]) -> list[str]:
    """Make `versions` the packages in `tree` and `manifest`. Return the newly unpacked names."""
    is_for_other_image = manifest.is_for_other_image
    obsolete_names = [
        name
        for name, package in manifest.debian.items()
        if is_for_other_image or package["version"] != versions.get(name)
    ]
    _delete_packages(tree, manifest, obsolete_names)
    missing_versions = {n: version for n, version in versions.items() if n not in manifest.debian}
    if not missing_versions:
        return []
    console.print_message(f"Downloading from Debian (packages: {len(missing_versions)}).")
    archives = apt.download_packages(missing_versions, tree.parent)
    with ThreadPoolExecutor(_UNPACK_THREAD_COUNT) as executor:
        directories = dict(
            zip(archives, executor.map(_extract_archive, archives.values()), strict=True)
        )
    for name, directory in directories.items():
        files = _move_files(directory, tree)
        manifest.debian[name] = DebianPackage(version=versions[name], files=files)
    for name, directory in directories.items():
        manifest.debian[name]["files"] += _link_alternatives(directory / "DEBIAN/postinst", tree)
    new_files = {path for name in directories for path in manifest.debian[name]["files"]}
    relocation.relocate_files(tree, new_files)
    return list(directories)


def _delete_packages(tree: Path, manifest: Manifest, names: list[str]) -> None:
    files = {path for name in names for path in manifest.debian.pop(name)["files"]}
    files -= {path for package in manifest.debian.values() for path in package["files"]}
    for path in files:
        (tree / path).unlink(missing_ok=True)
        for parent in Path(path).parents[:-1]:
            with suppress(OSError):
                (tree / parent).rmdir()


def _extract_archive(archive: Path) -> Path:
    directory = archive.with_suffix(".files")
    apt.run_program(["/usr/bin/dpkg-deb", "--raw-extract", str(archive), str(directory)])
    archive.unlink()
    return directory


def _move_files(source: Path, tree: Path) -> list[str]:
    """Return the paths, relative to `tree`, of everything but directories."""
    relative_paths = []
    for directory, directory_names, file_names in os.walk(source):
        if directory == str(source):
            directory_names.remove("DEBIAN")
        os.chmod(directory, 0o700)
        for path in (Path(directory, name) for name in directory_names + file_names):
            relative_path = relocation.normalize_path(str(path.relative_to(source)))
            destination, mode = tree / relative_path, path.lstat().st_mode
            if stat.S_ISDIR(mode):
                with suppress(FileExistsError):
                    destination.mkdir(parents=True)
            elif destination.is_symlink() or not destination.is_dir():
                if stat.S_ISREG(mode):
                    path.chmod(mode & 0o755 | 0o600)
                destination.parent.mkdir(parents=True, exist_ok=True)
                path.replace(destination)
                relative_paths.append(relative_path)
    return relative_paths


def _link_alternatives(script: Path, tree: Path) -> list[str]:
    """Create the links that `script` would, such as /usr/bin/convert and libblas.so.3."""
    relative_paths = []
    for link, target in list_alternatives(script):
        relative_path = relocation.normalize_path(link)
        if os.path.lexists(tree / relocation.normalize_path(target)) and not os.path.lexists(link):
            path = tree / relative_path
            path.parent.mkdir(parents=True, exist_ok=True)
            path.unlink(missing_ok=True)
            path.symlink_to(target)
            relative_paths.append(relative_path)
    return relative_paths


def list_alternatives(script: Path) -> list[tuple[str, str]]:
    """Return each link and target that the postinst `script` passes to update-alternatives."""
    if not script.exists() or b"update-alternatives" not in script.read_bytes():
        return []
    result = subprocess.run(
        ["/usr/bin/timeout", "30", "/bin/bash", "-c", _TRACE_ALTERNATIVES, "bash", script],
        cwd=script.parent,
        env={},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        check=False,
    )
    return _ALTERNATIVE.findall(result.stdout)
