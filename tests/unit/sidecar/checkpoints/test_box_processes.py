"""Both ends of the pause protocol, on processes that each test starts."""

import fcntl
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from clide.host.verify.waiting import wait_until
from clide.sidecar.checkpoints import manager
from clide.sidecar.checkpoints.service import CheckpointService
from clide.util.errors import OperationTimeoutError
from entrypoint.watchdog.pause import ProcessController
from tests.lab.sqlite_writer import WRITER_SCRIPT, read_consistent_counter


@pytest.fixture
def listener(project):
    """The service's socket, in a project whose box counts as running."""
    with (
        socket.socket(socket.AF_UNIX) as server,
        (project.shared / "running.lock").open("a") as lock,
    ):
        fcntl.flock(lock, fcntl.LOCK_EX)
        server.bind("")
        server.listen()
        project.service = CheckpointService(
            project.root, project.store, project.shared, lambda: project.config, server
        )
        yield server


@pytest.fixture
def start_process(project, listener, tmp_path):
    """Start a Python script as a process of the box, and wait for its first line."""
    pids, address = [], listener.getsockname()

    def serve_requests():
        with suppress(OSError), (tmp_path / "paused-pids").open("a+") as state_file:
            controller = ProcessController(lambda: pids, state_file)
            while True:
                with socket.socket(socket.AF_UNIX) as connection:
                    connection.connect(address)
                    controller.handle_connection(connection)

    def start_script(script, *arguments):
        command = [sys.executable, "-uc", script, *arguments]
        process = stack.enter_context(
            subprocess.Popen(command, cwd=project.root, stdout=subprocess.PIPE)
        )
        stack.callback(process.kill)
        assert process.stdout.readline()
        pids.append(process.pid)
        return process

    threading.Thread(target=serve_requests, daemon=True).start()
    with ExitStack() as stack:
        yield start_script


def get_process_state(process):
    return Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()[0]


def test_only_processes_that_write_a_replaced_file_are_killed(project, start_process, monkeypatch):
    project.run_shell("touch log unchanged")
    project.take_run_checkpoint()
    project.write_file("log")
    script = "import sys, time; file = open(*sys.argv[1:]); print(); time.sleep(60)"
    writer = start_process(script, "log", "a")
    others = [start_process(script, "log", "r"), start_process(script, "unchanged", "a")]
    real_undo, states = manager.undo_executor.execute_undo, []

    def record_states(*arguments):
        states.extend(map(get_process_state, others))
        return real_undo(*arguments)

    monkeypatch.setattr(manager.undo_executor, "execute_undo", record_states)
    preview = project.send_request("preview")
    assert ([row["pid"] for row in preview["processes"]], preview["left"]) == ([writer.pid], [])
    assert writer.poll() is None
    assert project.send_request("undo", token=preview["token"])["left"] == []
    assert (writer.poll(), states) == (-9, ["T", "T"])
    wait_until(lambda: list(map(get_process_state, others)) == ["S", "S"])


@pytest.mark.parametrize("arguments", [("wal",), ("delete",), ("wal", "reconnect")])
def test_busy_database_is_restored_with_the_previews_token(project, start_process, arguments):
    start_process(WRITER_SCRIPT, "dev.db", *arguments).kill()
    project.take_run_checkpoint()
    writer = start_process(WRITER_SCRIPT, "dev.db", *arguments)
    project.send_request("take")
    assert (
        project.send_request("undo", token=project.send_request("preview")["token"])["left"] == []
    )
    writer.kill()
    writer.wait()
    read_consistent_counter(project.root / "dev.db")


def test_undo_changes_nothing_if_the_running_box_does_not_pause(project, listener, monkeypatch):
    monkeypatch.setattr(manager, "DEFAULT_TIMEOUT_SECONDS", 0.2)
    project.take_run_checkpoint()
    project.write_file("added")
    with pytest.raises(OperationTimeoutError, match="did not stop its processes"):
        project.send_request("undo")
    assert (project.root / "added").exists()
