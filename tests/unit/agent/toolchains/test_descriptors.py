from collections import Counter
from pathlib import PurePath

from clide.catalog.toolchains import load_toolchains
from clide.runtime import paths
from entrypoint.common import enter


def test_each_command_and_alias_belongs_to_one_toolchain():
    names = Counter(
        name
        for toolchain in load_toolchains()
        for name in {toolchain.name, *toolchain.aliases, *toolchain.commands}
    )
    assert [name for name, count in names.items() if count > 1] == []


def test_clide_enter_knows_every_tool_version_file():
    assert str(paths.PROJECT_TOOLS_SHIM) == enter._PROJECT_TOOLS_SHIM
    for pattern in paths.TOOL_VERSION_FILES:
        assert any(map(PurePath(pattern).is_relative_to, enter._TOOL_VERSION_NAMES)), pattern
