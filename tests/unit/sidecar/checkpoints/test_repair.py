"""Damage to the store is detected, reported and repaired."""

import os
import random

import pytest

from clide.sidecar.checkpoints import integrity, repair, service
from clide.util.errors import StorageError
from tests.unit.sidecar.checkpoints.project import MB

NAMES = ["a", "b", "c", "d", "e"]


@pytest.fixture
def stored_project(project):
    """The repository's key is constant, so seeded content is always split into the same blobs."""
    generator = random.Random(1)
    for name in NAMES:
        project.write_file(name, generator.randbytes(2 * MB))
    project.start_box()
    project.take_run_checkpoint()
    return project


def zero_bytes(path, offset=None):
    size = path.stat().st_size
    path.chmod(0o600)
    with path.open("r+b") as file:
        file.seek(size // 2 if offset is None else offset)
        file.write(bytes(min(4096, size // 4)))


def zero_start_of_first_file(project):
    """Damage the blob that holds the first bytes of the file `a`, and no other."""
    restic = project.service._manager.store.restic
    snapshot = project.service._manager.store.catalog.bundles[0].snapshot
    for pack in project.store.glob("restic/data/*/*"):
        original = pack.read_bytes()
        for offset in range(100, len(original) if len(original) > MB else 0, MB // 2):
            zero_bytes(pack, offset)
            with restic.start_dump(snapshot) as dump:
                if len(dump.stdout.read()) < MB // 2:
                    return
            pack.write_bytes(original)
    raise AssertionError("No pack holds the first blob")


def get_health(project):
    return project.send_request("health")["problem"]


@pytest.mark.parametrize(
    ("pattern", "damage"),
    [
        ("restic/data/*/*", zero_bytes),
        ("restic/data/*/*", os.unlink),
        ("restic/data/*/*", lambda path: os.truncate(path, 10)),
        ("restic/index/*", zero_bytes),
        ("restic/index/*", os.unlink),
        ("restic/snapshots/*", zero_bytes),
        ("restic/keys/*", zero_bytes),
        ("restic/config", os.unlink),
        ("trees/*", zero_bytes),
        ("catalogue.json", zero_bytes),
    ],
)
def test_next_checkpoint_reports_damage_and_stores_the_data_again(project, pattern, damage):
    project.write_file("file", os.urandom(100_000))
    project.start_box()
    before = project.snapshot_files()
    for path in list(project.store.glob(pattern)):
        path.chmod(0o600)
        damage(path)
    checkpoint_id = project.send_request("take")["id"]
    assert "damaged" in (get_health(project) or "")
    project.restart_service()
    project.run_shell("rm file")
    assert project.send_request("undo", id=checkpoint_id)["left"] == []
    assert project.snapshot_files() == before


def test_older_checkpoint_is_relinked_to_files_that_a_newer_one_stores(stored_project):
    before = stored_project.snapshot_files()
    for pack in stored_project.store.glob("restic/data/*/*"):
        zero_bytes(pack)
    stored_project.send_request("take")
    stored_project.run_shell("rm *")
    assert stored_project.send_request("undo")["left"] == []
    assert stored_project.snapshot_files() == before
    assert stored_project.send_request("verify") == {"had_damage": True, "checkpoints": []}
    assert get_health(stored_project) is None


@pytest.mark.parametrize("changes_timestamps", [True, False])
def test_undo_restores_intact_files_and_reports_lost_files(
    stored_project, monkeypatch, changes_timestamps
):
    before = stored_project.snapshot_files()
    if not changes_timestamps:
        monkeypatch.setattr(integrity, "hash_stat", lambda _: 1)
        monkeypatch.setattr(
            "clide.sidecar.checkpoints.manager._REREAD_BEFORE_UNDO", integrity.RereadLimit()
        )
        stored_project.send_request("verify")
    zero_start_of_first_file(stored_project)
    for path in stored_project.store.glob("restic/[dis]*/**/*"):
        if path.is_file() and path.stat().st_size < 10_000:
            zero_bytes(path)
    stored_project.run_shell("rm *")
    lost_paths = [row["path"] for row in stored_project.send_request("undo")["left"]]
    assert lost_paths in (["a"], ["a", "b"])
    assert stored_project.snapshot_files() == {
        p: v for p, v in before.items() if p not in lost_paths
    }
    assert "1 of its checkpoints lost files" in get_health(stored_project)
    assert stored_project.send_request("verify")["checkpoints"] == [
        {"id": 1, "lost_paths": lost_paths}
    ]


def test_background_check_detects_silent_corruption(project, monkeypatch):
    monkeypatch.setattr(integrity, "hash_stat", lambda _: 1)
    monkeypatch.setattr(service, "_CHECK_INTERVAL_SECONDS", 0)
    project.write_file("file", os.urandom(100_000))
    project.start_box()
    for pack in project.store.glob("restic/data/*/*"):
        zero_bytes(pack)
    project.restart_service()
    project.service.run_due_jobs()
    assert "damaged" in get_health(project)
    assert [row["lost"] for row in project.send_request("list")["checkpoints"]] == [0, 0]


@pytest.mark.slow
def test_interrupted_repair_is_finished_by_the_next_checkpoint(stored_project, monkeypatch):
    before = stored_project.snapshot_files()
    zero_start_of_first_file(stored_project)
    with monkeypatch.context() as patch:
        patch.setattr(repair, "_mark_lost_files", lambda *_: os.stat("/nonexistent"))
        with pytest.raises(StorageError):
            stored_project.send_request("take")
    stored_project.restart_service()
    stored_project.send_request("take")
    stored_project.run_shell("rm *")
    assert stored_project.send_request("undo")["left"] == []
    assert stored_project.snapshot_files() == before


def test_damage_from_before_a_start_does_not_fail_that_start(project):
    project.write_file("file")
    project.start_box()
    for pack in project.store.glob("restic/data/*/*"):
        zero_bytes(pack)
    project.start_box()
    assert get_health(project) is None
    assert "damaged" in project.send_request("list")["damage"]


def test_pruning_is_not_reported_as_damage(project):
    for content in (b"first", b"second"):
        project.write_file("file", content)
        project.send_request("take")
    project.send_request("drop", ranges=[(1, 1)])
    assert project.send_request("verify") == {"had_damage": False, "checkpoints": []}
