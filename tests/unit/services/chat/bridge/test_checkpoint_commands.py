"""`/undo` against the real checkpoints service."""

import pytest

from clide.services.chat.bridge import checkpoint_commands
from tests.unit.services.chat.bridge.harness import GENERAL, OWNER, run_in_virtual_time
from tests.unit.sidecar.checkpoints.project import Project


@pytest.fixture
def project(tmp_path_factory, monkeypatch):
    monkeypatch.delenv("PROJECT_DIR", raising=False)
    project = Project(tmp_path_factory.mktemp("project"))

    async def send_request(request):
        return project.send_request(request.method, **request.params)

    monkeypatch.setattr(checkpoint_commands, "_send_request", send_request)
    return project


@run_in_virtual_time
async def test_undo_of_single_run_needs_no_confirmation(bridge, project):
    project.take_run_checkpoint()
    project.write_file("added")
    assert "remove     added" in (await bridge.send_command(OWNER, GENERAL, "undo")).text
    assert not (project.root / "added").exists()


@run_in_virtual_time
async def test_undo_of_commit_requires_confirmation_of_current_preview(bridge, project):
    project.run_shell("git init -q --template= -b main .; git commit -q --allow-empty -m base")
    project.take_run_checkpoint()
    project.run_shell("git commit -q --allow-empty -m work")
    question = (await bridge.send_command(OWNER, GENERAL, "undo")).text
    assert "work (Ada)" in question
    project.write_file("mine")
    assert (
        "Send `/undo 1` to confirm" in (await bridge.send_command(OWNER, GENERAL, "undo", "1")).text
    )
    assert project.get_output("git log -1 --format=%s; ls") == "work\nmine"
    assert "reverts this" in (await bridge.send_command(OWNER, GENERAL, "undo", "1")).text
    assert project.get_output("git log -1 --format=%s; ls") == "base"
