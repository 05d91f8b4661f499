import errno
import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress

import pytest

from clide.sidecar.checkpoints import manager, store, stream, undo_executor
from clide.sidecar.checkpoints.undo_plan import REASON_DAMAGED
from clide.util.errors import ConflictError, NotFoundError, StorageError
from tests.paths import PROJECT
from tests.unit.sidecar.checkpoints.project import MB, snapshot_directory

CREATE_MIXED_FILES = r"""
    git init -q .; mkdir -p src/deep empty private; echo code > src/deep/a.py; : > blank
    echo KEY=1 > .env; chmod 600 .env; echo .env > .gitignore; echo x > run; chmod 755 run
    echo ro > private/ro; chmod 444 private/ro; chmod 700 private
    ln -s src/deep link; ln -s /nowhere dangling; echo odd > "$(printf 'caf\351\n\033[2J')"
    git add .
"""


def make_failing_call(error_number):
    def raise_error(*_, **__):
        raise OSError(error_number, os.strerror(error_number))

    return raise_error


def test_undo_after_removing_everything_restores_bytes_modes_and_links(project):
    project.run_shell(CREATE_MIXED_FILES)
    before = project.snapshot_files()
    project.take_run_checkpoint()
    project.run_shell("find . -mindepth 1 -delete")
    assert project.send_request("undo")["left"] == []
    assert project.snapshot_files() == before
    assert project.get_changes() == {}


def test_undo_can_be_undone(project):
    project.run_shell(CREATE_MIXED_FILES)
    project.take_run_checkpoint()
    project.run_shell(
        "echo new > src/new; echo edit >> .env; rm run; chmod 600 blank; ln -sfn run link"
    )
    modified = project.snapshot_files()
    project.send_request("undo", id=project.send_request("undo")["saved"])
    assert project.snapshot_files() == modified


def test_undo_reverts_every_file_type_change(project):
    scripts_by_type = {
        "file": "echo $n > $n",
        "directory": "mkdir -p $n/sub; echo $n > $n/sub/f",
        "link": "ln -s ../outside $n",
        "pipe": "mkfifo $n",
    }
    pairs = [(old, new) for old in scripts_by_type for new in scripts_by_type if old != "pipe"]
    project.run_shell("; ".join(f"n={old}-{new}; {scripts_by_type[old]}" for old, new in pairs))
    before = project.snapshot_files()
    project.take_run_checkpoint()
    project.run_shell(
        "; ".join(f"n={old}-{new}; rm -r $n; {scripts_by_type[new]}" for old, new in pairs)
    )
    assert project.send_request("undo")["left"] == []
    assert project.snapshot_files() == before
    assert list(project.outside.iterdir()) == []


def test_only_selected_paths_are_undone(project):
    project.run_shell("mkdir -p a/b; echo 1 > a/b/c; echo 1 > a/b/cd; echo 1 > other")
    project.take_run_checkpoint()
    project.run_shell("rm -r a; echo 2 > other")
    project.send_request("undo", paths=["a/b/c"])
    assert project.get_changes() == {"a/b/cd": "deleted", "other": "changed"}


@pytest.mark.parametrize("path", ["absent", "../outside", "/etc/passwd", ""])
def test_unknown_path_is_rejected(project, path):
    project.take_run_checkpoint()
    project.write_file("new")
    with pytest.raises(NotFoundError, match="neither the checkpoint nor the workspace"):
        project.send_request("undo", paths=[path])
    assert "new" in project.snapshot_files()


def test_undo_does_not_modify_skipped_paths(project):
    project.set_options(largest_file=MB)
    project.write_file("node_modules/old.js")
    project.write_file("shrinks", bytes(2 * MB))
    project.take_run_checkpoint()
    project.write_file("node_modules/new.js")
    project.write_file("shrinks")
    project.write_file("new/node_modules/x.js")
    project.write_file("new/large", bytes(2 * MB))
    before = project.snapshot_files()
    outcome = project.send_request("undo")
    assert project.snapshot_files() == before
    assert outcome["left"] == [{"path": "new", "why": "it holds something that no checkpoint does"}]


def test_file_too_large_to_save_is_not_overwritten(project):
    project.set_options(size=10 * MB)
    project.write_file("grown")
    project.take_run_checkpoint()
    os.truncate(project.root / "grown", 10**12)
    assert [row["path"] for row in project.send_request("undo")["left"]] == ["grown"]
    assert (project.root / "grown").stat().st_size == 10**12


def test_build_directory_stays_skipped_after_gitignore_is_deleted(project):
    project.run_shell("echo target/ > .gitignore; mkdir target; echo built > target/app")
    before = project.snapshot_files()
    project.take_run_checkpoint()
    project.run_shell("rm .gitignore")
    project.take_periodic_checkpoint()
    project.send_request("undo")
    assert project.snapshot_files() == before


@pytest.mark.parametrize("link", [os.link, make_failing_call(errno.EPERM)])
def test_concurrent_writes_during_undo_are_preserved(project, monkeypatch, link):
    monkeypatch.setattr(os, "link", link)
    project.run_shell("echo 1 > edited; echo 1 > deleted; echo 1 > quiet")
    project.take_run_checkpoint()
    project.run_shell("echo 2 > edited; rm deleted; echo 2 > added; echo 2 > quiet")
    real_function = undo_executor.execute_undo

    def write_then_undo(*arguments):
        project.run_shell("echo 3 > edited; echo 3 > deleted; echo 3 > added; echo 3 > brand-new")
        return real_function(*arguments)

    monkeypatch.setattr(manager.undo_executor, "execute_undo", write_then_undo)
    assert [row["path"] for row in project.send_request("undo")["left"]] == [
        "added",
        "deleted",
        "edited",
    ]
    concurrent_writes = dict.fromkeys(["edited", "deleted", "added", "brand-new"], b"3\n")
    contents = {name: content for name, (_, content) in project.snapshot_files().items() if content}
    assert contents == concurrent_writes | {"quiet": b"1\n"}


def test_undo_changes_nothing_if_its_own_checkpoint_fails(project, monkeypatch):
    project.run_shell("touch source")
    project.take_run_checkpoint()
    project.run_shell("mv source other")
    before = project.snapshot_files()
    monkeypatch.setattr(store.CheckpointStore, "write_manifest", make_failing_call(errno.ENOSPC))
    with pytest.raises(StorageError, match=r"Nothing was undone.*No space"):
        project.send_request("undo")
    assert project.snapshot_files() == before


def test_undo_with_full_store_preserves_unsaved_files(project):
    project.set_options(size=2 * MB)
    project.write_file("source")
    project.write_file("data", os.urandom(MB))
    project.take_run_checkpoint()
    project.write_file("source", b"spoilt")
    project.write_file("data", data := os.urandom(MB))
    project.write_file("junk", os.urandom(MB))
    assert [row["path"] for row in project.send_request("undo")["left"]] == ["data", "junk"]
    assert (project.root / "source").read_bytes() == b"text\n"
    assert (project.root / "data").read_bytes() == data


def test_undo_needs_neither_hard_links_nor_chmod(project, monkeypatch):
    project.run_shell("umask 077; echo 1 > edited; echo 1 > deleted")
    before = project.snapshot_files()
    project.take_run_checkpoint()
    project.run_shell("echo 2 > edited; rm deleted")
    for call in ("link", "chmod"):
        monkeypatch.setattr(os, call, make_failing_call(errno.EPERM))
    assert project.send_request("undo")["left"] == []
    assert project.snapshot_files() == before


def test_case_only_rename_is_undone_on_case_insensitive_file_system(project, monkeypatch):
    project.run_shell("mkdir Src; touch Src/a Readme")
    before = project.snapshot_files()
    project.take_run_checkpoint()
    project.run_shell("mv Src src; mv Readme README")
    real_function = undo_executor._publish_temp_file

    def publish_case_insensitively(directory, temp_name, name):
        if {"src", "README"} & project.snapshot_files().keys():
            raise FileExistsError(errno.EEXIST, "File exists")
        real_function(directory, temp_name, name)

    monkeypatch.setattr(undo_executor, "_publish_temp_file", publish_case_insensitively)
    project.send_request("undo")
    assert project.snapshot_files() == before


def test_repository_stays_intact_if_skipped_pack_was_repacked(project):
    project.set_options(skip=["/.git/objects/pack/*.pack"])
    commit = "git -c user.name=a -c user.email=a@b commit -q --allow-empty -m x; git repack -qad"
    project.run_shell(f"git init -q --template= .; {commit}")
    project.take_run_checkpoint()
    project.run_shell(commit)
    project.send_request("undo")
    project.run_shell("test $(git rev-list --count HEAD) = 1")


def test_damaged_data_is_never_written_to_the_workspace(project):
    project.write_file("file", b"old")
    project.take_run_checkpoint()
    [snapshot] = project.store.glob("restic/snapshots/*")
    project.write_file("file", b"new")
    project.take_periodic_checkpoint()
    snapshot.unlink()
    (project.store / "replicas" / snapshot.name).unlink()
    before = project.snapshot_files()
    assert project.send_request("undo")["left"] == [{"path": "file", "why": REASON_DAMAGED}]
    assert project.snapshot_files() == before


KILLED_UNDO_SCRIPT = """
import os, pathlib, sys
from tests.unit.sidecar.checkpoints.project import Project
real, calls = getattr(os, sys.argv[2]), iter(range(3))
def call_or_kill(*arguments, **options):
    if next(calls, None) is None:
        os.kill(os.getpid(), 9)
    return real(*arguments, **options)
project = Project(pathlib.Path(sys.argv[1]))
setattr(os, sys.argv[2], call_or_kill)
project.send_request("undo")
"""


@pytest.mark.parametrize("call", ["chmod", "link"])
def test_killed_undo_leaves_no_partial_file_and_can_be_finished_or_undone(project, call):
    project.run_shell("for n in 1 2 3 4 5 6; do echo old > $n; done")
    old = project.snapshot_files()
    project.take_run_checkpoint()
    project.run_shell("for n in 1 2 3 4 5 6; do echo new > $n; done")
    new = project.snapshot_files()
    argv = [sys.executable, "-c", KILLED_UNDO_SCRIPT, project.root.parent, call]
    killed = subprocess.run(argv, cwd=PROJECT, check=False)
    assert killed.returncode == -signal.SIGKILL
    assert {file.read_bytes() for file in project.root.glob("?")} == {b"old\n", b"new\n"}
    project.restart_service()
    saved_id = project.list_ids()[0]
    project.send_request("undo")
    assert project.snapshot_files() == old
    project.send_request("undo", id=saved_id)
    assert project.snapshot_files() == new


def test_mode_is_not_set_through_a_hard_link(project):
    project.run_shell("echo same > file; chmod 666 file")
    project.take_run_checkpoint()
    project.run_shell("chmod 600 file; ln file ../outside/file")
    outside = snapshot_directory(project.outside)
    project.send_request("undo")
    assert snapshot_directory(project.outside) == outside
    assert project.get_changes() == {}


@pytest.mark.slow
def test_file_may_span_bundles(project, monkeypatch):
    monkeypatch.setattr(stream, "MAX_BUNDLE_BYTES", MB)
    for name in "ab":
        project.write_file(name, os.urandom(MB + 1234))
    before = project.snapshot_files()
    project.take_run_checkpoint()
    project.run_shell("rm a b")
    project.send_request("undo")
    assert project.snapshot_files() == before


def test_symlink_race_never_reads_or_writes_outside_workspace(project):
    names = [str(number) for number in range(200)]
    for name in names:
        project.write_file(f"directory/{name}", b"inside")
        (project.outside / name).write_bytes(b"canary")
    outside, first_id = snapshot_directory(project.outside), project.take_run_checkpoint()
    directory, renamed, link = (project.root / name for name in ("directory", "renamed", "link"))
    stop, swaps = threading.Event(), []

    def swap_directory_and_symlink():
        while not stop.is_set():
            with suppress(OSError):
                link.symlink_to(project.outside)
            for source, target in (
                (directory, renamed),
                (link, directory),
                (directory, link),
                (renamed, directory),
            ):
                with suppress(OSError):
                    swaps.append(source.rename(target))

    for _ in range(4):
        for name in names:
            with suppress(OSError):
                (directory / name).write_bytes(os.urandom(6))
        stop.clear()
        swapper = threading.Thread(target=swap_directory_and_symlink)
        swapper.start()
        try:
            project.send_request("take")
            project.send_request("undo", id=first_id)
        finally:
            stop.set()
            swapper.join()
        project.send_request("undo", id=first_id)
    assert len(swaps) > 100
    assert snapshot_directory(project.outside) == outside
    checkpoint_store = project.service._manager.store
    for bundle in checkpoint_store.catalog.bundles:
        assert b"canary" not in checkpoint_store.restic.start_dump(bundle.snapshot).communicate()[0]


def test_git_lock_file_is_not_restored(project):
    project.run_shell("git init -q .; echo x > yarn.lock; : > .git/index.lock")
    project.take_run_checkpoint()
    project.run_shell("rm yarn.lock .git/index.lock")
    project.send_request("undo")
    project.run_shell("test ! -e .git/index.lock && git add yarn.lock")


@pytest.mark.parametrize(
    ("paths", "script"), [([], "echo mine > mine"), (["edited"], "echo mine >> edited")]
)
def test_undo_changes_nothing_if_its_preview_is_out_of_date(project, paths, script):
    project.take_run_checkpoint()
    project.write_file("edited")
    token = project.send_request("preview", paths=paths)["token"]
    project.run_shell(script)
    before = project.snapshot_files()
    with pytest.raises(ConflictError, match="changed after the preview"):
        project.send_request("undo", paths=paths, token=token)
    assert project.snapshot_files() == before
    project.send_request(
        "undo", paths=paths, token=project.send_request("preview", paths=paths)["token"]
    )
    assert list(project.snapshot_files()) == ["."]


def test_listing_has_last_undo_that_changed_files_until_its_checkpoint_is_dropped(project):
    name = os.fsdecode(b"caf\xe9")
    target_id = project.take_run_checkpoint()
    project.write_file(name)
    assert project.send_request("list")["last_undo"] is None
    saved_id = project.send_request("undo", paths=[name])["saved"]
    assert project.send_request("undo")["undone"] == 0
    project.restart_service()
    last_undo = project.send_request("list")["last_undo"]
    assert (last_undo["checkpoint"], last_undo["saved"]) == (target_id, saved_id)
    assert last_undo["paths"] == [{"path": name}]
    project.send_request("drop", ranges=[(saved_id, saved_id)])
    assert project.send_request("list")["last_undo"] is None
