"""Runs the image's apt, with its sources and keys, and with its state in the home."""

import os
import re
import subprocess
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

from clide.agent.toolchains import store
from clide.runtime import paths
from clide.util import console
from clide.util.errors import (
    ClideError,
    ConflictError,
    ServiceUnavailableError,
    StorageFullError,
    escape_text,
)

_MAX_INDEX_AGE_SECONDS = 24 * 3600
_SIGNATURE_ERROR = re.compile(r"^[EW]: (.*(?:not signed|signature).*)", re.MULTILINE)
_INSTALL_LINE = re.compile(r"^Inst (\S+) (\[\S+\] )?\((\S+)", re.MULTILINE)


def build_command(program: str, arguments: Sequence[str]) -> list[str]:
    state_directory = _get_state_directory()
    for name in ("lists/partial", "archives/partial"):
        (state_directory / name).mkdir(parents=True, exist_ok=True)
    options = {
        "Dir::State::Lists": state_directory / "lists",
        "Dir::Cache": state_directory,
        "Dir::Cache::pkgcache": "pkgcache.bin",
        "Debug::NoLocking": "true",
        "Acquire::Languages": "none",
        "Acquire::GzipIndexes": "true",
        # The resolver would log each such query as a denial.
        "Acquire::EnableSrvRecords": "false",
        "Acquire::Retries": 1,
        # Otherwise apt treats an unknown name with a dot in it as a regular expression.
        "APT::Cmd::Pattern-Only": "true",
    }
    return [f"/usr/bin/{program}", *(f"-o{n}={value}" for n, value in options.items()), *arguments]


def update_index() -> None:
    console.print_message("Updating the index of Debian's packages.")
    _run_apt("apt-get", "update", "--error-on=any")
    _get_update_marker().touch()


def update_stale_index() -> None:
    marker = _get_update_marker()
    if not marker.exists() or time.time() - marker.stat().st_mtime > _MAX_INDEX_AGE_SECONDS:
        update_index()


def list_package_names() -> set[str]:
    """Return every installable name, virtual packages included."""
    return set(_run_apt("apt-cache", "pkgnames").split())


def can_install(name: str) -> bool:
    try:
        resolve_packages([name])
    except ConflictError:
        return False
    return True


def resolve_packages(names: Iterable[str]) -> dict[str, str]:
    """Return the version of each package that `names` need, unless the image has any version.

    A newer build of the image's libc or OpenSSL would be loaded by the image's own programs, and
    within a Debian release the image's build is compatible.
    """
    output = _run_apt(
        "apt-get", "install", "--simulate", "--no-install-recommends", *names, error=ConflictError
    )
    return {
        name: version
        for name, image_version, version in _INSTALL_LINE.findall(output)
        if not image_version
    }


def download_packages(versions: dict[str, str], directory: Path) -> dict[str, Path]:
    """Return each package's archive. apt checks it against the signed index."""
    specs = [f"{name}={version}" for name, version in versions.items()]
    _run_apt("apt-get", "download", *specs, directory=directory)
    return {path.name.partition("_")[0]: path for path in directory.glob("*.deb")}


def read_image_versions() -> dict[str, str]:
    output = run_program(
        [
            "/usr/bin/dpkg-query",
            "--show",
            "--showformat=${db:Status-Status} ${Package} ${Version}\n",
        ]
    )
    return dict(re.findall(r"^installed (\S+) (\S+)$", output, re.MULTILINE))


def run_program(
    command: list[str], directory: Path | str = "/", error: type[ClideError] = ClideError
) -> str:
    """Return the output. A failure that has no more specific class raises `error`."""
    result = subprocess.run(
        command,
        cwd=directory,
        env=os.environ | {"LC_ALL": "C", "PATH": paths.IMAGE_PATH, "LD_LIBRARY_PATH": ""},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        check=False,
    )
    if result.returncode:
        raise explain_failure(result.stdout + result.stderr, error)
    return result.stdout


def explain_failure(output: str, default_class: type[ClideError]) -> ClideError:
    if re.search("No space left|quota exceeded|enough free space", output):
        return build_disk_full_error()
    if match := _SIGNATURE_ERROR.search(output):
        return ClideError(
            f"apt rejected the repository's signature: {escape_text(match[1].rstrip('.'))}."
            " Ask the operator to run `clide update`, which renews Debian's keys."
        )
    if match := re.search(
        r"^[EW]: Failed to fetch (\w+://([^/\s]+)\S*)\s+(.*)", output, re.MULTILINE
    ):
        url, host, cause = map(escape_text, match.groups())
        if re.search(r"resolv|\b403\b|refused", cause):
            return ClideError(
                f"Cannot download from {host}: {cause}. If `clide blocked` lists it, ask the"
                " operator to allow it; otherwise check the host's network."
            )
        return ServiceUnavailableError(f"Cannot download {url}: {cause}. Try again later.")
    unmet_dependencies = re.findall(r"^ (\S+ : .*)", output, re.MULTILINE)
    errors = re.findall(r"^E: (.*)", output, re.MULTILINE)
    cause = (unmet_dependencies or errors or output.strip().splitlines() or ["no output"])[0]
    return default_class(
        f"apt failed: {escape_text(cause.rstrip('.'))}. Choose another package, or remove a"
        " conflicting one with `clide install --remove NAME`."
    )


def build_disk_full_error() -> StorageFullError:
    return StorageFullError(
        f"The disk that holds {store.get_home_directory()} is full, so nothing was installed."
        " Free some space, such as with `clide install --remove NAME`, and run this again."
    )


def _run_apt(
    program: str, *arguments: str, directory: Path | str = "/", error: type[ClideError] = ClideError
) -> str:
    return run_program(build_command(program, arguments), directory, error)


def _get_state_directory() -> Path:
    return store.get_store_directory() / "apt"


def _get_update_marker() -> Path:
    return _get_state_directory() / "updated"
