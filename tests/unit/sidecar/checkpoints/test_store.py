import os
import subprocess
import threading
import time
from dataclasses import replace

import pytest

from clide.host.verify.waiting import wait_until
from clide.sidecar.checkpoints import activity, catalog, checkpoint_writer, manager, store, stream
from clide.util.errors import InvalidSettingsError, ServiceUnavailableError, StorageError
from tests.unit.sidecar.checkpoints.project import MB


def test_unchanged_workspace_adds_no_checkpoint_and_runs_no_restic(project, monkeypatch):
    project.write_file("file")
    project.start_box()
    monkeypatch.delattr(subprocess, "Popen")
    (project.root / "file").touch()
    assert [project.take_run_checkpoint(), project.take_periodic_checkpoint()] == [1, 1]
    assert [row["reasons"] for row in project.send_request("list")["checkpoints"]] == [
        ["start", "run"]
    ]


def test_edit_with_same_size_and_mtime_is_detected(project, monkeypatch):
    monkeypatch.setattr("clide.sidecar.checkpoints.scanner._TIMESTAMP_RESOLUTION_NS", 0)
    project.write_file("file", b"one")
    os.utime(project.root / "file", (1, 1))
    project.take_run_checkpoint()
    project.write_file("file", b"two")
    os.utime(project.root / "file", (1, 1))
    assert project.get_changes() == {"file": "changed"}


def test_default_is_from_before_the_outermost_run_even_after_a_restart(project):
    project.start_box()
    assert project.send_request("list")["default"] == 1
    project.write_file("mine")
    with project.run_agent() as outer:
        project.run_shell("rm mine")
        project.restart_service()
        with project.run_agent() as nested:
            assert nested != outer
    project.start_box()
    assert project.get_changes() == {"mine": "deleted"}
    assert project.take_run_checkpoint() == project.send_request("list")["default"] == nested


@pytest.mark.slow
def test_churn_stays_within_capacity_and_evicts_no_protected_checkpoint(project):
    project.set_options(size=10 * MB)
    project.write_file("source", b"at the start")
    project.start_box()
    project.write_file("source", b"before the run")
    before, peak, stop = project.snapshot_files(), [0], threading.Event()

    def sample_used_bytes():
        while not stop.wait(0.005):
            peak.append(project.service._manager.store.get_used_bytes())

    threading.Thread(target=sample_used_bytes, daemon=True).start()
    with project.run_agent() as checkpoint_id:
        for _ in range(5):
            project.write_file("junk", os.urandom(3 * MB))
            newest = project.take_periodic_checkpoint()
        assert 3 <= len(project.list_ids()) < newest

        def take_checkpoints_until_full():
            while True:
                project.write_file("junk", os.urandom(3 * MB))
                project.take_run_checkpoint()

        with pytest.raises(StorageError, match="store is full"):
            take_checkpoints_until_full()
    stop.set()
    assert 6 * MB < max(peak) <= 10 * MB
    listing = project.send_request("list")
    assert "store is full" in listing["problem"]
    assert project.list_ids()[-2:] == [checkpoint_id, 1]
    project.send_request("drop", ranges=[(checkpoint_id + 1, 1000)])
    assert project.send_request("list")["used"] < MB
    project.send_request("undo")
    assert project.snapshot_files() == before


def test_checkpoint_count_limit_does_not_block_undo(project, monkeypatch):
    monkeypatch.setattr(checkpoint_writer, "MAX_CHECKPOINT_COUNT", 2)
    with project.run_agent():
        project.run_shell("mkdir a")
        project.take_run_checkpoint()
        project.run_shell("mkdir b")
        with pytest.raises(StorageError, match="which is the limit"):
            project.take_run_checkpoint()
    assert project.send_request("undo")["undone"] == 2


def test_protection_expires_except_for_box_start_and_active_runs(project, monkeypatch):
    monkeypatch.setattr(store, "MAX_UNPROTECTED_COUNT", 1)
    project.start_box()
    project.run_shell("mkdir a")
    project.take_run_checkpoint()
    project.run_shell("mkdir b")
    with project.run_agent():
        project.run_shell("mkdir c")
        with project.run_agent():
            for name in "de":
                project.run_shell(f"mkdir {name}")
                project.take_periodic_checkpoint()
            assert project.list_ids() == [6, 4, 3, 2, 1]
            monkeypatch.setattr(catalog, "PROTECTION_SECONDS", 0)
            project.take_periodic_checkpoint()
            assert project.list_ids() == [6, 4, 3, 1]


@pytest.mark.slow
def test_underused_bundle_is_compacted(project):
    project.write_file("junk", os.urandom(3 * MB))
    project.write_file("source")
    project.take_run_checkpoint()
    project.run_shell("rm junk")
    project.take_run_checkpoint()
    project.send_request("drop", ranges=[(1, 1)])
    assert project.send_request("list")["used"] < MB
    project.run_shell("rm source")
    project.send_request("undo")
    assert (project.root / "source").read_bytes() == b"text\n"


@pytest.mark.slow
def test_store_passes_restic_check_after_interrupted_checkpoint(project, monkeypatch):
    project.write_file("source")
    project.take_run_checkpoint()
    project.write_file("large", os.urandom(3 * MB))
    with monkeypatch.context() as patch:
        patch.setattr(stream, "MAX_BUNDLE_BYTES", 2 * MB)
        patch.setattr(store.CheckpointStore, "write_manifest", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            project.take_run_checkpoint()
    project.restart_service()
    project.take_run_checkpoint()
    project.send_request("drop", ranges=[(1, 1)])
    check = ["restic", f"--repo={project.store}/restic", "--no-cache", "check", "--read-data"]
    subprocess.run(check, env=os.environ | {"RESTIC_PASSWORD": "clide"}, check=True)
    before = project.snapshot_files()
    project.run_shell("rm *")
    project.send_request("undo")
    assert project.snapshot_files() == before


def test_periodic_checkpoint_scans_only_after_a_change(project, monkeypatch):
    project.set_options(interval=0.05)
    project.write_file("deep/er/file")
    project.start_box()
    with monkeypatch.context() as patch:
        patch.delattr(manager, "WorkspaceScanner")
        for _ in range(3):
            time.sleep(0.06)
            project.service.run_due_jobs()
    project.write_file("deep/er/file", b"changed")
    wait_until(lambda: project.service.run_due_jobs() or project.list_ids() == [2, 1])


def test_change_without_inotify_event_is_saved_after_max_scan_age(project, monkeypatch):
    monkeypatch.setattr(activity, "_MAX_SCAN_AGE_SECONDS", 0)
    project.set_options(interval=0)
    (project.outside / "twin").touch()
    project.run_shell("ln ../outside/twin file")
    project.start_box()
    (project.outside / "twin").chmod(0o700)
    project.service.run_due_jobs()
    assert project.list_ids() == [2, 1]


def test_change_of_an_acl_alone_is_saved(project):
    project.run_shell("mkdir directory")
    project.take_run_checkpoint()
    project.run_shell("setfacl -d -m u:1234:r directory")
    assert project.take_run_checkpoint() == 2


def test_failed_checkpoint_does_not_evict_newest(project):
    project.set_options(size=2 * MB)
    project.take_run_checkpoint()
    project.write_file("work", os.urandom(MB))
    latest = project.take_periodic_checkpoint()
    project.write_file("work", os.urandom(2 * MB))
    with pytest.raises(StorageError, match="store is full"):
        project.take_periodic_checkpoint()
    assert latest in project.list_ids()


def test_replaced_project_directory_gets_no_checkpoint(project):
    project.config = replace(project.config, project="another")
    project.start_box()
    with pytest.raises(ServiceUnavailableError, match="was replaced"):
        project.take_run_checkpoint()
    assert list(project.store.glob("trees/*")) == []


@pytest.mark.parametrize("spelling", ["./workspace", "workspace/", "a/../workspace"])
def test_equivalent_project_path_retains_checkpoints(project, monkeypatch, spelling):
    monkeypatch.setenv("PROJECT_DIR", spelling)
    project.start_box()
    assert project.list_ids() == [1]


def test_commit_during_checkpoint_yields_consistent_repository(project, monkeypatch):
    commit = "git -c user.name=a -c user.email=a@b commit -q --allow-empty -m x"
    project.run_shell(f"git init -q --template= .; {commit}")
    real_write_checkpoint, scripts = (
        checkpoint_writer.CheckpointWriter.write_checkpoint,
        iter([commit]),
    )

    def commit_then_write(*arguments):
        project.run_shell(next(scripts, ":"))
        return real_write_checkpoint(*arguments)

    monkeypatch.setattr(checkpoint_writer.CheckpointWriter, "write_checkpoint", commit_then_write)
    assert [project.take_run_checkpoint(), 1] == project.list_ids()
    project.run_shell("rm -r .git")
    project.send_request("undo")
    project.run_shell("test $(git rev-list --count HEAD) = 2")


def test_no_checkpoint_is_taken_when_disabled(project):
    project.set_options(enabled=False, interval=0)
    project.write_file("file")
    project.start_box()
    assert project.take_run_checkpoint() is None
    assert project.list_ids() == []
    with pytest.raises(InvalidSettingsError, match="Checkpoints are off"):
        project.send_request("undo")


def test_damaged_catalog_is_rejected_and_no_data_is_pruned(project):
    project.write_file("file")
    project.take_run_checkpoint()
    (project.store / "catalogue.json").write_text("{")
    project.restart_service()
    project.start_box()
    with pytest.raises(StorageError, match="damaged"):
        project.take_run_checkpoint()
    assert list(project.store.glob("restic/snapshots/*"))
