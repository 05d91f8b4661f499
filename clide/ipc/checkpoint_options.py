"""The checkpoint settings, as they are stored in the sidecar's configuration."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple


class CheckpointOptions(NamedTuple):
    enabled: bool = True
    size: int = 5 * 10**9
    interval: int = 5 * 60
    largest_file: int = 100 * 10**6
    skip: Sequence[str] = ()

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> "CheckpointOptions":
        return cls(**settings.get("checkpoints", {}))
