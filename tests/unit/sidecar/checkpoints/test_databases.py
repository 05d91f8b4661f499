"""A database's files are saved and restored atomically. The writers here run outside the box."""

import errno
import fcntl
import os
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing, contextmanager

import pytest

from clide.host.verify.waiting import wait_until
from clide.sidecar.checkpoints import scanner
from tests.lab.sqlite_writer import WRITER_SCRIPT, read_consistent_counter
from tests.slow_cases import mark_slow_except
from tests.unit.sidecar.checkpoints.project import MB


@contextmanager
def run_writer(path, *arguments):
    command = [sys.executable, "-c", WRITER_SCRIPT, path, *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as writer:
        try:
            assert writer.stdout.readline()
            yield
            assert writer.poll() is None
        finally:
            writer.kill()


def read_files(project, *paths):
    files = [project.root / path for path in paths]
    return [file.read_text().strip() if file.exists() else None for file in files]


def list_unrestored_paths(outcome):
    return [row["path"] for row in outcome["left"]]


@pytest.mark.parametrize(
    "arguments", mark_slow_except(["wal"], ["wal", "delete", "wal reconnect", "delete reconnect"])
)
def test_checkpoint_of_a_live_database_is_consistent(project, arguments):
    path = project.root / "data"
    with run_writer(path, *arguments.split()):
        checkpoint_ids = [project.send_request("take")["id"] for _ in range(3)]
    for checkpoint_id in checkpoint_ids:
        assert project.send_request("undo", id=checkpoint_id)["left"] == []
        read_consistent_counter(path)


@pytest.mark.parametrize("has_leases", [True, False])
def test_database_open_on_host_is_not_modified(project, monkeypatch, has_leases):
    real_fcntl = fcntl.fcntl

    def deny_leases(file, command, *arguments):
        if command == fcntl.F_SETLEASE and not has_leases:
            raise OSError(errno.EACCES, "The file has another owner")
        return real_fcntl(file, command, *arguments)

    monkeypatch.setattr(fcntl, "fcntl", deny_leases)
    path = project.root / "dev.db"
    with run_writer(path, "wal"):
        pass
    project.take_run_checkpoint()
    project.write_file("source")
    with run_writer(path, "wal"):
        inode = path.stat().st_ino
        reasons = {row["path"]: row["why"] for row in project.send_request("undo")["left"]}
    assert "outside the box" in reasons["dev.db"]
    assert (path.stat().st_ino, read_files(project, "source")) == (inode, [None])
    read_consistent_counter(path)


def test_database_with_idle_host_connection_is_not_modified(project):
    with closing(sqlite3.connect(project.root / "dev.db", isolation_level=None)) as connection:
        connection.execute("create table rows (id)")
        project.take_run_checkpoint()
        connection.execute("insert into rows values (1)")
        assert list_unrestored_paths(project.send_request("undo")) == ["dev.db"]
        connection.execute("insert into rows values (2)")


@pytest.mark.parametrize("journal_mode", ["wal", "delete"])
@pytest.mark.slow
def test_database_stays_consistent_for_reconnecting_host_process(project, journal_mode):
    path = project.root / "dev.db"
    with run_writer(path, journal_mode, "reconnect"):
        project.take_run_checkpoint()
        for _ in range(3):
            project.send_request("undo")
    read_consistent_counter(path)


def test_process_that_opens_the_database_during_the_swap_rolls_it_back(project, monkeypatch):
    project.run_shell("echo 1 > dev.db; echo 1 > dev.db-wal")
    project.take_run_checkpoint()
    project.run_shell("echo 2 > dev.db; echo 2 > dev.db-wal")
    path, real_rename, before = project.root / "dev.db", os.rename, project.snapshot_files()
    openers = []

    def open_then_rename(source, destination, **options):
        if destination == b"dev.db" and not openers:
            openers.append(threading.Thread(target=lambda: path.open("r+b").close()))
            openers[0].start()
            wait_until(lambda: "BREAKING" in project.get_output("cat /proc/locks"))
        real_rename(source, destination, **options)

    monkeypatch.setattr(os, "rename", open_then_rename)
    assert list_unrestored_paths(project.send_request("undo")) == ["dev.db", "dev.db-wal"]
    assert project.snapshot_files() == before


@pytest.mark.parametrize(
    ("paths", "selected_path"),
    [
        (["dev.db", "dev.db-wal", "dev.db-shm"], "dev.db"),
        (["state", "state-journal"], "state-journal"),
        (["a.duckdb", "a.duckdb.wal"], "a.duckdb"),
        (["map.shp", "map.shx", "map.dbf"], "map.dbf"),
        (["pg/PG_VERSION", "pg/global/pg_control", "pg/base/1/100"], "pg/base"),
        (["db/CURRENT", "db/LOCK", "db/000003.log"], "db/CURRENT"),
    ],
)
def test_selecting_one_file_restores_its_whole_group(project, paths, selected_path):
    for path in [*paths, "other"]:
        project.write_file(path, b"old")
    project.take_run_checkpoint()
    for path in [*paths, "other"]:
        project.write_file(path, b"new")
    assert project.send_request("undo", paths=[selected_path])["left"] == []
    assert read_files(project, *paths, "other") == ["old"] * len(paths) + ["new"]


@pytest.mark.parametrize("options", [{"skip": ["*-wal"]}, {"largest_file": MB}])
def test_companion_is_saved_despite_skip_rules(project, options):
    project.set_options(**options)
    project.write_file("dev.db", b"old")
    project.write_file("dev.db-wal", b"old" * MB)
    before = project.snapshot_files()
    project.take_run_checkpoint()
    project.write_file("dev.db", b"new")
    project.write_file("dev.db-wal", b"new" * MB)
    assert project.send_request("undo")["left"] == []
    assert project.snapshot_files() == before


@pytest.mark.parametrize(
    ("large_path", "small_path"),
    [("dev.db", "dev.db-wal"), ("pg/base/1/100", "pg/global/pg_control")],
)
def test_group_with_skipped_member_is_not_modified(project, large_path, small_path):
    project.set_options(largest_file=MB)
    project.write_file("pg/PG_VERSION")
    project.write_file(large_path, bytes(2 * MB))
    project.write_file(small_path, b"old")
    project.take_run_checkpoint()
    project.write_file(small_path, b"new")
    assert project.send_request("undo")["left"] == [
        {"path": small_path, "why": f"it belongs with {large_path}, which is too large"}
    ]
    assert read_files(project, small_path) == ["new"]


def test_group_is_not_modified_if_member_appears_during_undo(project, monkeypatch):
    project.write_file("dev.db", b"old")
    project.take_run_checkpoint()
    project.write_file("dev.db", b"new")
    real_chmod = os.chmod

    def create_companion(*arguments):
        project.write_file("dev.db-wal", b"new")
        real_chmod(*arguments)

    monkeypatch.setattr(os, "chmod", create_companion)
    assert list_unrestored_paths(project.send_request("undo")) == ["dev.db", "dev.db-wal"]
    assert sorted(os.listdir(project.root)) == ["dev.db", "dev.db-wal"]
    assert read_files(project, "dev.db", "dev.db-wal") == ["new", "new"]


def test_continuously_written_database_is_skipped_and_reported(project, monkeypatch):
    project.write_file("busy.db")
    real_make_file_entry = scanner.make_file_entry

    def write_during_read(file):
        project.write_file("busy.db", os.urandom(8))
        return real_make_file_entry(file)

    monkeypatch.setattr(scanner, "make_file_entry", write_during_read)
    assert project.get_skipped_paths() == {"busy.db": "part of a database that was being written"}


def test_new_marker_file_does_not_block_restoring_source(project):
    project.set_options(largest_file=MB)
    project.write_file("src/app.py", b"old")
    project.take_run_checkpoint()
    project.run_shell("echo new > src/app.py; touch src/ibdata1; truncate -s 2M src/large")
    project.send_request("undo")
    assert read_files(project, "src/app.py", "src/ibdata1") == ["old", None]
