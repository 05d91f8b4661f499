"""Installs packages from conda-forge with py-rattler, which checks each archive's SHA-256."""

import hashlib
import json
import os
import shutil
import sys
from collections.abc import Coroutine, Sequence
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from clide.agent.toolchains import failures, store
from clide.runtime import paths
from clide.util import console

if TYPE_CHECKING:
    import rattler

Result = TypeVar("Result")


def install_environment(
    name: str, specs: Sequence[str], excluded_packages: Sequence[str] = ()
) -> Path:
    """Return the prefix that holds `specs`, without the dependencies in `excluded_packages`."""
    digest = hashlib.sha256(repr((list(specs), list(excluded_packages))).encode()).hexdigest()
    return store.create_environment(
        f"{name}-{digest[:8]}",
        lambda prefix: _run_operation(name, _install(name, specs, excluded_packages, prefix)),
    )


def list_versions(package: str) -> list[str]:
    """Return the versions of `package` for this machine's architecture, ascending."""
    return _run_operation(package, _query_versions(package))


def list_package_files(prefix: Path, package: str) -> list[str]:
    """Return the paths, relative to `prefix`, that belong to `package`."""
    for path in prefix.glob(f"conda-meta/{package}-*.json"):
        if path.name.rsplit("-", 2)[0] == package:
            return list(json.loads(path.read_bytes())["files"])
    return []


def get_channel_url() -> str:
    return str(json.loads(paths.REGISTRIES.read_bytes())["conda"][0])


def _run_operation(subject: str, operation: Coroutine[Any, Any, Result]) -> Result:
    import asyncio

    try:
        return asyncio.run(operation)
    except Exception as error:  # py-rattler's exceptions have no common base class.
        raise failures.explain_failure(subject, error, get_channel_url()) from error


@cache
def _get_gateway() -> "rattler.Gateway":
    import rattler

    return rattler.Gateway(store.get_store_directory() / "repodata", client=_get_client())


@cache
def _get_client() -> "rattler.Client":
    import rattler
    from rattler.networking import RetryMiddleware

    return rattler.Client([RetryMiddleware(2)])


async def _query_versions(package: str) -> list[str]:
    import rattler

    results = await _get_gateway().query(
        [get_channel_url()],
        [rattler.Subdir.current(), "noarch"],
        [rattler.PackageName(package).normalized],
        recursive=False,
    )
    version_texts = {str(record.version) for records in results for record in records}
    return sorted(version_texts, key=rattler.Version)


async def _install(
    name: str, specs: Sequence[str], excluded_packages: Sequence[str], prefix: Path
) -> None:
    import rattler

    records = await rattler.solve(
        [get_channel_url()],
        specs,
        gateway=_get_gateway(),
        virtual_packages=_list_virtual_packages(),
    )
    records = _prune_records(records, specs, excluded_packages)
    megabytes = sum(record.size or 0 for record in records) / 1e6
    console.print_message(f"Installing {name} from conda-forge ({megabytes:.0f} MB).")
    # The files are hard links into this cache. Deleting it makes each prefix their only owner.
    cache_directory = prefix / ".packages"
    await rattler.install(
        records,
        prefix,
        cache_dir=cache_directory,
        client=_get_client(),
        execute_link_scripts=False,
        show_progress=sys.stderr.isatty(),
    )
    shutil.rmtree(cache_directory)


def _list_virtual_packages() -> list["rattler.GenericVirtualPackage"]:
    """Detection would also probe for a GPU."""
    import rattler

    glibc_version = (os.confstr("CS_GNU_LIBC_VERSION") or "").split()[-1]
    return [
        rattler.GenericVirtualPackage(
            rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0")
        )
        for name, version in {"__unix": "0", "__linux": "4.18", "__glibc": glibc_version}.items()
    ]


def _prune_records(
    records: list["rattler.RepoDataRecord"], specs: Sequence[str], excluded_packages: Sequence[str]
) -> list["rattler.RepoDataRecord"]:
    """Return the records that `specs` reach without passing through an excluded package."""
    import rattler

    if not excluded_packages:
        return records
    unreached_records = {record.name.normalized: record for record in records}
    reached_records, pending_specs = [], list(specs)
    while pending_specs:
        name = rattler.MatchSpec(pending_specs.pop()).name.normalized
        is_excluded = any(fnmatchcase(name, pattern) for pattern in excluded_packages)
        if not is_excluded and (record := unreached_records.pop(name, None)):
            reached_records.append(record)
            pending_specs += record.depends
    return reached_records
