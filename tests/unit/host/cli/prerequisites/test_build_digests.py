import re

import pytest

from clide.host.cli.prerequisites import build_digests


@pytest.mark.parametrize(
    ("file", "changed"),
    [
        ("requirements/box.txt", ["CLIDE_TOOLS_DIGEST"]),
        ("firewall/gateway/new.py", ["CLIDE_CODE_DIGEST"]),
        ("clide/__pycache__/a.pyc", []),
        ("workspace/a.py", []),
    ],
)
def test_digest_changes_only_with_its_own_directories(tmp_path, file, changed):
    (tmp_path / file).parent.mkdir(parents=True)
    (tmp_path / file).write_text("old")
    before = build_digests.get_build_options(tmp_path)
    (tmp_path / file).write_text("new")
    after = build_digests.get_build_options(tmp_path)
    assert [option.split("=")[1] for option in after if option not in before] == changed


def test_every_build_mount_is_covered_by_an_earlier_digest(pytestconfig):
    covered, stages, mount_count = set(), {}, 0
    for line in (pytestconfig.rootpath / "Dockerfile").read_text().splitlines():
        match line.split():
            case ["FROM", parent, "AS", stage]:
                covered = stages[stage] = set(stages.get(parent, ()))
            case ["ARG", name]:
                covered.update(build_digests.DIGEST_DIRECTORIES.get(name, ()))
        for root_name in re.findall(r"--mount=source=(\w+)", line):
            assert root_name in covered, line
            mount_count += 1
    assert mount_count
