"""What the scanner sends to the request inspector."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple


class Snapshot(NamedTuple):
    # The values to redact, including those that were removed since the scanner started.
    names_by_value: Mapping[str, str] = {}
    # The values that each file holds now. Paths are relative to the project, or
    # absolute in a directory of CLIDE_MOUNTS.
    values_by_path: Mapping[str, Sequence[str]] = {}
    # The values in the files that CLIDE_UNREDACTED_FILES names.
    exempt_values: Sequence[str] = ()
    # False if a limit on directories, file size or values was reached.
    is_complete: bool = True
