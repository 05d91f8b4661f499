"""Regenerate every lock file from the versions that the project declares."""

import argparse
import asyncio
import sys
from pathlib import Path

import rattler

from clide.host.cli import process
from clide.util import console
from image import install_agents, install_conda_tools

# Each lock in requirements/ is the dependency group of that name, plus these sources.
PYTHON_LOCKS = {
    "box": ["pyproject.toml"],
    "dev": ["pyproject.toml"],
    "conda": [],
    "uv": [],
    "peers": [],
}
NPM_PROJECTS = [
    *install_agents.LOCK_DIRECTORY.iterdir(),
    Path("clide/services/portal/page"),
    Path("image/yarn"),
    Path("bench/peers"),
    Path("tests/lab/devcontainer"),
]


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/lock", description=__doc__)
    parser.add_argument("--upgrade", action="store_true", help="upgrade the Python packages")
    parser.add_argument(
        "--add-platform",
        choices=["linux-64", "linux-aarch64"],
        help="also lock the conda-forge tools for a platform that has no lock yet",
    )
    options = parser.parse_args()
    for group, sources in PYTHON_LOCKS.items():
        lock_python(group, [*sources, *["--upgrade"] * options.upgrade])
    for directory in NPM_PROJECTS:
        lock_npm(directory)
    locked_platforms = {lock.stem for lock in install_conda_tools.LOCK_DIRECTORY.glob("*.lock")}
    for platform in sorted({*locked_platforms, options.add_platform} - {None}):
        lock_conda(rattler.Subdir(platform))


def lock_python(group: str, arguments: list[str]) -> None:
    compile_command = [sys.executable, "-m", "uv", "pip", "compile", "--quiet", "--no-header"]
    version = "3.13" if group == "peers" else "3.11"  # The peers run only in the image.
    universal_options = ["--universal", "--generate-hashes", f"--python-version={version}"]
    lock = "bench/peers/requirements.txt" if group == "peers" else f"requirements/{group}.txt"
    process.check_call(
        [
            *compile_command,
            *universal_options,
            *arguments,
            f"--group={group}",
            f"--output-file={lock}",
        ],
        f"uv could not write {lock}. Fix the error above.",
    )


def lock_npm(directory: Path) -> None:
    lock_options = ["--package-lock-only", "--ignore-scripts", "--omit-lockfile-registry-resolved"]
    process.check_output(
        ["npm", "install", "--prefix", directory, *lock_options], f"Cannot lock {directory}"
    )


def lock_conda(platform: rattler.Subdir) -> None:
    tools = install_conda_tools.read_specs(install_conda_tools.TOOLS_PATH)
    records = asyncio.run(install_conda_tools.solve_specs(tools, platform))
    lines = sorted(
        f"{record.name.normalized} =={record.version} {record.build}"
        f'[sha256="{_get_sha256(record)}"]\n'
        for record in records
    )
    (install_conda_tools.LOCK_DIRECTORY / f"{platform}.lock").write_text("".join(lines))


def _get_sha256(record: rattler.RepoDataRecord) -> str:
    assert record.sha256, f"conda-forge gives no hash for {record.file_name}"
    return record.sha256.hex()


if __name__ == "__main__":
    console.run_command_and_exit(main)
