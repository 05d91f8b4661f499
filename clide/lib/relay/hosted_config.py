"""The configuration of a box's relay. Root imports this, so it uses only the standard library."""

from collections.abc import Sequence
from dataclasses import dataclass

# The command that error messages suggest for deleting a corrupt token file.
REMOVE_COMMAND = "docker compose exec web rm"


@dataclass(frozen=True)
class HostedConfig:
    database: str
    tokens: str  # A directory owned by root.
    base_path: str
    hosts: Sequence[str]
    proxies: Sequence[str]
