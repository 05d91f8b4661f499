"""The files that CLIDE_UNREDACTED_FILES exempts, as root publishes them in the `link` volume."""

import os
from collections.abc import Sequence

from clide.ipc.sidecar_config import SidecarConfig
from clide.runtime import paths
from clide.util.file_versions import FileVersion, get_stat_version


class ExemptionConfig:
    def __init__(self) -> None:
        self._file_version: FileVersion = ()
        self._patterns: Sequence[str] | None = ()

    def get_patterns(self) -> Sequence[str] | None:
        """Return None if every file is exempt."""
        if (file_version := get_stat_version(os.stat(paths.SIDECAR_CONFIG))) != self._file_version:
            self._patterns = SidecarConfig.read_current().settings.get("unredacted_files", ())
            self._file_version = file_version
        return self._patterns
