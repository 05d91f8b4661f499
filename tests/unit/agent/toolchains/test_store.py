"""An environment is either complete or absent."""

import os
import signal

import pytest

from clide.agent.toolchains import store


@pytest.fixture(autouse=True)
def _temporary_home(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "get_home_directory", lambda: tmp_path)


def write_program(directory):
    (directory / "program").write_text("complete")


def kill_installer_midway(name):
    def populate(directory):
        (directory / "partial").touch()
        os.kill(os.getpid(), signal.SIGKILL)

    if (pid := os.fork()) == 0:
        try:
            store.create_environment(name, populate)
        finally:
            os._exit(1)
    assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == -signal.SIGKILL


@pytest.mark.parametrize("next_name", ["killed", "other"])
def test_next_install_removes_what_a_killed_installer_left(next_name):
    kill_installer_midway("killed")
    assert store.list_environments() == []
    directory = store.create_environment(next_name, write_program)
    assert list(directory.parent.iterdir()) == [directory]
    assert sorted(path.name for path in directory.iterdir()) == [store.MARKER_NAME, "program"]


def test_interrupt_removes_the_directory():
    def populate(directory):
        write_program(directory)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        store.create_environment("tool", populate)
    assert not store.get_environment_directory("tool").exists()


def test_running_install_is_not_taken_for_an_abandoned_one():
    def populate(directory):
        write_program(directory)
        store.create_environment("other", write_program)

    assert (store.create_environment("tool", populate) / "program").read_text() == "complete"


def test_removed_environment_is_gone():
    directory = store.create_environment("tool", write_program)
    assert store.list_environments() == [directory]
    store.remove_environment(directory)
    assert not directory.exists()
