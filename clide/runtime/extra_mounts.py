"""The directories of CLIDE_MOUNTS, as `clide up` has resolved and mounted them."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from clide.runtime.git_layout import GitLayout

# Holds the mounts in the environment of `web` and `checkpoints`.
MOUNTS_VARIABLE = "EXTRA_MOUNTS"


class ExtraMount(NamedTuple):
    # The path as CLIDE_MOUNTS has it, without the suffix.
    entry: str
    source: str
    target: str
    is_writable: bool
    # The Unix time since which it has been writable. Earlier git hooks are the user's.
    writable_since: float = 0
    # The host's dependency environments, relative to `target`. A volume covers each.
    environments: Sequence[str] = ()

    @property
    def git_layout(self) -> GitLayout:
        # The host may have another directory at `target`.
        return GitLayout(self.source, host_has_workspace_path=True, workspace=self.target)


def encode_mounts(mounts: Iterable[ExtraMount]) -> str:
    return json.dumps([mount._asdict() for mount in mounts])


def decode_mounts(text: str) -> list[ExtraMount]:
    return [ExtraMount(**fields) for fields in json.loads(text)]


def read_mounts(variables: Mapping[str, str]) -> list[ExtraMount]:
    """`variables` is the container's environment."""
    return decode_mounts(variables.get(MOUNTS_VARIABLE, "[]"))
