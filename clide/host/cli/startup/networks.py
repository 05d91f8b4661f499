"""CLIDE_NETWORKS. compose.yaml can join only the first of a list; the others are joined here."""

from collections.abc import Sequence

from clide.host.cli import compose, process
from clide.util.errors import InvalidSettingsError, quote_text

UNJOINABLE_DRIVERS = {"host", "null"}


def get_compose_variables(names: Sequence[str]) -> dict[str, str]:
    return {"CLIDE_FIRST_NETWORK": names[0]} if names else {"CLIDE_NETWORKS": ""}


def require_joinable(names: Sequence[str]) -> None:
    listing = process.check_output(
        ["docker", "network", "ls", "--format={{.Name}} {{.Driver}}"], "Cannot list the networks"
    )
    drivers = dict(line.rsplit(" ", 1) for line in listing.splitlines())
    for name in names:
        if name not in drivers:
            raise InvalidSettingsError(
                f"CLIDE_NETWORKS: there is no network {quote_text(name)}. "
                "Start its project first, or copy the name from `docker network ls`."
            )
        if name == "bridge" or drivers[name] in UNJOINABLE_DRIVERS:
            raise InvalidSettingsError(
                f"CLIDE_NETWORKS: {quote_text(name)} is a built-in Docker network. Specify a"
                " project's network."
            )


def list_joined_networks(container: str) -> set[str]:
    return set(compose.inspect_container(container)["NetworkSettings"]["Networks"])


def set_joined_networks(container: str, expected_names: set[str]) -> None:
    joined_names = list_joined_networks(container)
    for action, names in (
        ("connect", expected_names - joined_names),
        ("disconnect", joined_names - expected_names),
    ):
        for name in sorted(names):
            command = ["docker", "network", action, name, container]
            process.check_output(command, f"CLIDE_NETWORKS: cannot {action} {quote_text(name)}")
