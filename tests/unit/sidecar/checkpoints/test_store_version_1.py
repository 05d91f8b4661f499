"""The archive is a store that commit d8f6c86 wrote: a checkpoint before a run, and a manual one."""

import tarfile
from pathlib import Path

import pytest


@pytest.fixture
def upgraded_project(project):
    with tarfile.open(Path(__file__).with_name("store_version_1.tar.gz")) as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(project.store)
    project.restart_service()
    return project


def test_every_checkpoint_is_restored_completely(upgraded_project):
    list_contents = "find . -mindepth 1 -printf '%P %M %l\\n' | sort; cat src/app.py"
    assert upgraded_project.send_request("verify") == {"had_damage": False, "checkpoints": []}
    assert upgraded_project.list_ids() == [2, 1]
    assert upgraded_project.send_request("undo", id=2)["left"] == []
    assert upgraded_project.get_output("cat .envrc src/app.py") == "echo hi\ntwo"
    assert upgraded_project.send_request("undo")["left"] == []
    assert [line.strip() for line in upgraded_project.get_output(list_contents).splitlines()] == [
        "blank -rw-r--r--",
        "empty drwxr-xr-x",
        "link lrwxrwxrwx src",
        "run -rwxr-xr-x",
        "src drwxr-xr-x",
        "src/app.py -rw-r--r--",
        "one",
    ]


def test_last_run_and_its_warning_are_preserved(upgraded_project):
    upgraded_project.write_file(".envrc", b"echo hi\n")
    assert [row["path"] for row in upgraded_project.send_request("diff")["warnings"]] == [".envrc"]
    assert len(upgraded_project.send_request("preview")["runs"]) == 1


def test_pack_that_was_lost_before_the_upgrade_is_detected(upgraded_project):
    next(upgraded_project.store.glob("restic/data/*/*")).unlink()
    assert upgraded_project.send_request("verify")["had_damage"]
