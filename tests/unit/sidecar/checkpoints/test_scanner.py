import os

import pytest

from clide.ipc.checkpoints import BeforeRunParams
from clide.lib.checkpoints.manifest import (
    SKIP_GENERATED,
    SKIP_LISTED,
    SKIP_OVER_CAPACITY,
    SKIP_SPECIAL_FILE,
    SKIP_TOO_DEEP,
    SKIP_TOO_LARGE,
)
from clide.sidecar.checkpoints import scanner
from clide.util.errors import StorageError
from tests.unit.sidecar.checkpoints.project import MB


def test_dependencies_and_ignored_build_output_are_skipped_and_reported(project):
    for directory in ("node_modules", "app/dist", "build", "target", "venv", "secrets"):
        project.write_file(f"{directory}/file")
    project.write_file(".gitignore", b"dist/\n/target\nsecrets\n")
    project.write_file("venv/.gitignore", b"*\n")
    project.run_shell("mkfifo pipe")
    generated = dict.fromkeys(["node_modules", "app/dist", "target", "venv"], SKIP_GENERATED)
    assert project.get_skipped_paths() == generated | {"pipe": SKIP_SPECIAL_FILE}


@pytest.mark.parametrize(
    ("init_options", "setup_script"),
    [
        ("", ":"),
        ("", "git update-index --index-version 4"),
        ("", "git update-index --split-index"),
        ("", "touch a; git add -N a"),
        ("--object-format=sha256", ":"),
        ("--separate-git-dir=elsewhere", "echo 'gitdir: elsewhere' > .git"),
    ],
)
def test_tracked_directory_is_included_regardless_of_name(project, init_options, setup_script):
    project.set_options(largest_file=MB)
    for directory in ("build", "lib/vendor", "tests/node_modules", "node_modules", "lib/build"):
        project.write_file(f"{directory}/file")
    project.write_file(f"a{'b' * 200}/file")
    for name in ("tracked.bin", "untracked.bin"):
        project.write_file(name, bytes(2 * MB))
    project.write_file(".gitignore", b"build\nvendor\n")
    project.run_shell(
        f"git init -q {init_options} .; git add -f ab* build lib/vendor tests tracked.bin;"
        f" {setup_script}"
    )
    assert project.scan_skipped_paths() == {
        "node_modules": SKIP_GENERATED,
        "lib/build": SKIP_GENERATED,
        "untracked.bin": SKIP_TOO_LARGE,
    }


def test_git_files_and_nested_repositories_are_never_skipped(project):
    project.set_options(largest_file=MB, skip=["wip"])
    project.write_file(".gitignore", b"build\nvendor\n")
    project.run_shell("git init -q .; git init -q vendor")
    for branch in ("build", "node_modules", "wip"):
        project.write_file(f".git/refs/heads/{branch}/fix")
    project.write_file(".git/objects/pack/large.pack", bytes(2 * MB))
    assert project.scan_skipped_paths() == {}


def test_agent_cannot_exclude_source_from_checkpoints(project):
    project.set_options(largest_file=MB)
    for path in ("src/a", "build/a", "padded"):
        project.write_file(path)
    project.run_shell("git init -q .; git add .")
    before = project.snapshot_files()
    project.take_run_checkpoint()
    project.write_file("src/CACHEDIR.TAG", b"Signature: 8a477f597d28d172789f06886806bc55")
    project.write_file(".gitignore", b"*\nbuild\nsrc\n")
    project.write_file("padded", bytes(2 * MB))
    project.run_shell("rm .git/index; echo bad > build/a")
    assert project.scan_skipped_paths() == {}
    project.send_request("undo")
    assert project.snapshot_files() == before


def test_invalid_index_skips_nothing(project):
    project.write_file("node_modules/a")
    project.write_file(".git/index", b"DIRC\0\0\0\2\xff\xff\xff\xff")
    assert project.scan_skipped_paths() == {}


def test_index_over_memory_limit_skips_nothing(project, monkeypatch):
    project.run_shell("git init -q .; mkdir node_modules; touch one two; git add .")
    monkeypatch.setattr("clide.lib.workspace.skip_policy._MAX_TRACKED_PATH_BYTES", 300)
    assert project.scan_skipped_paths() == {}


def test_skip_setting_matches_names_and_paths(project):
    project.set_options(skip=["*.iso", "/data/raw"])
    for path in ("a/b.iso", "data/raw/x", "other/data/raw/x"):
        project.write_file(path)
    assert project.scan_skipped_paths() == {"a/b.iso": SKIP_LISTED, "data/raw": SKIP_LISTED}


def test_project_over_capacity_skips_only_largest_files(project):
    project.set_options(size=3 * MB)
    for path in ("data/a", "data/b", "data/c", ".git/objects/pack/a.pack"):
        project.write_file(path, os.urandom(MB))
    project.write_file("source")
    assert project.service.take_before_run(BeforeRunParams(), lambda _: None) == {
        "id": 1,
        "crowded_out": 3,
    }
    assert project.take_run_checkpoint() == 1
    project.write_file("later", bytes(MB * 3 // 4))
    assert project.scan_skipped_paths() == dict.fromkeys(
        ["data/a", "data/b", "data/c"], SKIP_OVER_CAPACITY
    )
    project.set_options(size=10 * MB)
    assert project.scan_skipped_paths() == {}


def test_directory_over_max_depth_is_skipped(project):
    project.write_file("d/" * 210 + "file")
    assert list(project.scan_skipped_paths().values()) == [SKIP_TOO_DEEP]


def test_workspace_over_max_entry_count_is_rejected(project, monkeypatch):
    monkeypatch.setattr(scanner, "MAX_ENTRY_COUNT", 2)
    project.run_shell("touch a b c")
    with pytest.raises(StorageError, match="exceeds the limit of 2 files"):
        project.take_run_checkpoint()
