"""Reads the versions of Node.js and of its package managers from package.json."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from clide.agent.toolchains.model import Requirement
from clide.agent.toolchains.npm_ranges import convert_npm_range
from clide.agent.toolchains.version_files import get_nested_value, report_ignored_file

_RELEASE = re.compile(
    r"v?(\d+\.\d+\.\d+(?:-[\w.-]+)?)(?:\+(sha(?:1|224|256|384|512))\.([0-9a-fA-F]+))?"
)


class Release(NamedTuple):
    """An exact version. `algorithm` and `digest` are empty if it has no hash."""

    version: str
    algorithm: str
    digest: str


def parse_manifest(path: Path, text: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        report_ignored_file(path, str(error))
        return None


def read_requirement(path: Path, text: str, name: str) -> Requirement | None:
    """`name` is "node" or a package manager."""
    manifest = parse_manifest(path, text)
    if release := read_release(manifest, name):
        return Requirement(release.version)
    if pin := get_package_manager(manifest, name) or _get_entry(manifest, "volta", name):
        return Requirement(convert_npm_range(pin))
    for npm_range in (_get_dev_engine(manifest, name), _get_entry(manifest, "engines", name)):
        # Projects write prose here, such as "npm": "please-use-yarn".
        with suppress(ValueError):
            if npm_range:
                return Requirement(convert_npm_range(npm_range), is_hint=True)
    return None


def read_release(manifest: object, name: str) -> Release | None:
    reference = get_package_manager(manifest, name) or _get_dev_engine(manifest, name)
    if match := _RELEASE.fullmatch(reference):
        return Release(*match.groups(""))
    if "+" in reference:
        raise ValueError(f"{name}@{reference[:80]!r} is not of the form VERSION+ALGORITHM.HEX")
    return None


def get_package_manager(manifest: object, name: str) -> str:
    declared_name, _, reference = (
        str(get_nested_value(manifest, "packageManager")).strip().partition("@")
    )
    return reference if declared_name == name else ""


def _get_dev_engine(manifest: object, name: str) -> str:
    for key in ("runtime", "packageManager"):
        entries = get_nested_value(manifest, "devEngines", key)
        for entry in entries if isinstance(entries, list) else [entries]:
            if isinstance(entry, dict) and entry.get("name") == name:
                return str(entry.get("version", ""))
    return ""


def _get_entry(manifest: object, section: str, name: str) -> str:
    return str(get_nested_value(manifest, section, name) or "")
