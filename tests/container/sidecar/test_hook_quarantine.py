"""A hook that the agent writes is not executed by git on the host."""

import json

import pytest

from clide.host.verify.waiting import wait_until
from scripts.lab_images import BOX_IMAGE

INIT_COMMAND = "git init -q r && cd r"
WRITE_HOOK_COMMAND = (
    "printf '#!/bin/sh\\ntouch marker\\n' > h && chmod +x h && mv h .git/hooks/pre-commit"
)


def does_host_commit_run_hook(box):
    """Commit as the host user, without any clide component involved."""
    script = "cd workspace/r; rm -f marker; git -c user.name=T -c user.email=t@example.test"
    script += " -c safe.directory='*' commit -q --allow-empty -m m && ls"
    output = box.lab.docker.containers.run(
        BOX_IMAGE,
        entrypoint=["sh", "-c", script],
        user="1000:1000",
        volumes=[f"{box.directory}:/mnt"],
        working_dir="/mnt",
        network="none",
        remove=True,
    )
    return b"marker" in output.split()


def list_findings(box):
    return json.loads(box.run_cli("hooks", "--json").stdout)["findings"]


@pytest.mark.slow
def test_hook_written_before_kill_runs_only_once_trusted(create_box):
    box = create_box().up("web")
    assert box.run_as_agent(INIT_COMMAND).succeeded
    sidecar = box.get_container("checkpoints")
    sidecar.pause()
    assert box.run_as_agent(f"cd r && {WRITE_HOOK_COMMAND}").succeeded
    box.container.kill()
    sidecar.unpause()
    [finding] = wait_until(lambda: list_findings(box))
    assert not does_host_commit_run_hook(box)
    assert "r/.git/hooks/pre-commit" in box.run_cli("hooks").stdout
    assert "| touch marker" in box.run_cli("hooks", "show", finding["id"]).stdout
    assert box.run_cli("hooks", "trust", finding["id"]).returncode == 0
    assert does_host_commit_run_hook(box)
    assert "No finding has the id" in box.run_cli("hooks", "forget", finding["id"]).stderr


@pytest.mark.parametrize("compose_command", ["kill", "stop"])
@pytest.mark.slow
def test_hook_written_while_watcher_is_down_is_quarantined_at_next_start(
    create_box, compose_command
):
    box = create_box().up("web")
    assert box.run_as_agent(INIT_COMMAND).succeeded
    assert list_findings(box) == []
    box.run_compose(compose_command, "checkpoints")
    assert box.run_as_agent(f"cd r && {WRITE_HOOK_COMMAND}").succeeded
    box.container.kill()
    assert does_host_commit_run_hook(box)
    box.up("web")
    assert len(list_findings(box)) == 1
    assert not does_host_commit_run_hook(box)


@pytest.mark.slow
def test_hook_added_by_user_between_runs_is_retained(create_box):
    box = create_box().up("web")
    assert box.run_as_agent(INIT_COMMAND).succeeded
    assert list_findings(box) == []
    box.run_compose("down")
    box.run_as_host_root("sh", "-c", f"cd workspace/r && {WRITE_HOOK_COMMAND}")
    assert list_findings(box) == []
    box.up("web")
    assert box.run_as_agent("cd r && git config core.fsmonitor ./x").succeeded
    assert [finding["path"] for finding in wait_until(lambda: list_findings(box))] == [
        "r/.git/config"
    ]
    assert does_host_commit_run_hook(box)


@pytest.mark.slow
def test_undo_restores_trusted_hook_and_quarantines_untrusted_one(create_box):
    box = create_box().up("web")
    assert box.run_as_agent(f"{INIT_COMMAND} && {WRITE_HOOK_COMMAND}").succeeded
    [finding] = wait_until(lambda: list_findings(box))
    assert box.run_cli("hooks", "trust", finding["id"]).returncode == 0
    # Without HEAD the directory is not yet a repository, so its hook enters the checkpoint.
    assert box.run_as_agent("mkdir -p b/{objects,refs,hooks} && echo x > b/hooks/update").succeeded
    checkpoint_id = str(json.loads(box.run_cli("checkpoints", "take", "--json").stdout)["id"])
    assert box.run_as_agent("cp r/.git/HEAD h && rm -rf r b/hooks/update && mv h b/HEAD").succeeded
    box.run_compose("down")
    assert box.run_cli("undo", checkpoint_id, "r", "b/hooks/update", "--yes").returncode == 0
    assert [finding["path"] for finding in list_findings(box)] == ["b/hooks/update"]
    assert does_host_commit_run_hook(box)
