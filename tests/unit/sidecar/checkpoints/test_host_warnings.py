"""The warning about a file that a host may run persists until it is acknowledged or undone."""

import fcntl
import time
from contextlib import contextmanager
from dataclasses import replace

from clide.lib.checkpoints import change_report


def list_warned_paths(project):
    return [
        line.split()[1]
        for line in change_report.describe_warnings(project.send_request("diff"), [])[1:]
    ]


def acknowledge_warnings(project, warnings):
    project.send_request(
        "acknowledge", fingerprints={row["path"]: row["fingerprint"] for row in warnings}
    )


@contextmanager
def run_box(project):
    with (project.shared / "running.lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        previous_start = project.config.box_started
        project.config = replace(
            project.config, box_started=time.time(), previous_start=previous_start
        )
        project.service.run_due_jobs()
        yield


def test_warning_persists_across_runs_and_restarts(project):
    project.take_run_checkpoint()
    project.write_file(".envrc")
    project.take_run_checkpoint()
    project.restart_service()
    project.start_box()
    assert list_warned_paths(project) == [".envrc"]
    assert project.send_request("overview")["warning_count"] == 1


def test_acknowledgement_covers_only_the_version_that_was_shown(project):
    project.take_run_checkpoint()
    project.run_shell("echo 1 > .envrc; echo 1 > Makefile")
    warnings = project.send_request("diff")["warnings"]
    project.run_shell("echo 2 > Makefile")
    acknowledge_warnings(project, warnings)
    assert list_warned_paths(project) == ["Makefile"]
    project.take_run_checkpoint()
    project.run_shell("echo 2 > .envrc")
    assert list_warned_paths(project) == [".envrc", "Makefile"]


def test_undo_clears_a_warning_and_undoing_the_undo_raises_it_again(project):
    project.run_shell("echo mine > Makefile; echo mine > justfile")
    project.take_run_checkpoint()
    project.run_shell("echo agent > Makefile; echo agent > .envrc; rm justfile")
    saved_id = project.send_request("undo")["saved"]
    assert list_warned_paths(project) == []
    project.send_request("undo", id=saved_id)
    assert list_warned_paths(project) == [".envrc", "Makefile"]


def test_edit_after_scan_of_stopped_box_raises_no_warning(project):
    with run_box(project):
        project.write_file(".envrc")
    assert list_warned_paths(project) == [".envrc"]
    project.write_file("Makefile")
    with run_box(project):
        assert list_warned_paths(project) == [".envrc"]
        project.write_file("justfile")
        assert list_warned_paths(project) == [".envrc", "justfile"]


def test_change_not_scanned_before_box_stopped_raises_warning(project):
    with run_box(project):
        project.write_file(".envrc")
    with run_box(project):
        assert list_warned_paths(project) == [".envrc"]
