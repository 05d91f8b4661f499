"""Reads data/packages.toml, whose comments describe each table."""

import os
import tomllib
from functools import cache
from typing import NamedTuple


class PackageCatalog(NamedTuple):
    chromium_libraries: list[str]
    aliases: dict[str, str]
    on_demand: dict[str, list[str]]
    companions: dict[str, list[str]]
    setup_commands: dict[str, list[str]]
    start_commands: dict[str, str]


@cache
def load_package_catalog() -> PackageCatalog:
    with open(os.path.join(os.path.dirname(__file__), "data", "packages.toml"), "rb") as file:
        return PackageCatalog(**tomllib.load(file))
