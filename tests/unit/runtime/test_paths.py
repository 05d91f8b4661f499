"""Programs that must start quickly repeat some paths as strings."""

import re

import pytest

from clide.runtime import paths
from tests.paths import PROJECT


@pytest.mark.parametrize(
    "source_path",
    [
        "clide/agent/guard_hook.py",
        "clide/agent/launcher/main.py",
        "clide/lib/guard/paths.py",
        "clide/lib/guard/rules.py",
        "clide/lib/secret_files/placeholders.py",
        "entrypoint/common/enter.py",
    ],
)
def test_repeated_path_is_declared_in_the_paths_module(source_path):
    source = (PROJECT / source_path).read_text()
    repeated_paths = set(re.findall(r'"(/(?:run|var/lib)/clide[^"]*)"', source))
    assert repeated_paths
    assert repeated_paths <= set(map(str, vars(paths).values()))
