"""Install the programs that Debian lacks, or has too old, from conda-forge."""

import asyncio
from pathlib import Path

import rattler

LOCK_DIRECTORY = Path(__file__).parent / "conda"
TOOLS_PATH = LOCK_DIRECTORY / "tools.txt"
PREFIX = Path("/opt/tools")
# What Debian 13 provides, stated so that a lock can be solved on any machine.
VIRTUAL_PACKAGES = {"__unix": "0", "__linux": "4.18", "__glibc": "2.41"}


def read_specs(file: Path) -> list[str]:
    return [line for line in file.read_text().splitlines() if line and not line.startswith("#")]


async def solve_specs(specs: list[str], platform: rattler.Subdir) -> list[rattler.RepoDataRecord]:
    virtual_packages = [
        rattler.GenericVirtualPackage(
            rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0")
        )
        for name, version in VIRTUAL_PACKAGES.items()
    ]
    return await rattler.solve(
        ["conda-forge"], specs, platforms=[platform, "noarch"], virtual_packages=virtual_packages
    )


async def install_tools() -> None:
    platform = rattler.Subdir.current()
    lock = LOCK_DIRECTORY / f"{platform}.lock"
    records = await solve_specs(read_specs(lock if lock.exists() else TOOLS_PATH), platform)
    await rattler.install(records, PREFIX, execute_link_scripts=False, show_progress=False)


if __name__ == "__main__":
    asyncio.run(install_tools())
