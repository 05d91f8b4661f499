import json
from subprocess import CompletedProcess
from unittest.mock import Mock

import pytest

from clide.host.cli.startup import dependency_volumes

MOUNTS = json.dumps({"filesystems": [{"target": "/workspace/web/node_modules"}]})


@pytest.mark.parametrize(
    ("has_lock_file", "findmnt_result"),
    [(False, CompletedProcess([], 0, MOUNTS)), (True, CompletedProcess([], 1, ""))],
    ids=["lock file removed", "findmnt failed"],
)
def test_running_box_keeps_its_volumes(tmp_path, monkeypatch, has_lock_file, findmnt_result):
    workspace = tmp_path / "project"
    (workspace / "web").mkdir(parents=True)
    for name in ("package.json", "package-lock.json"):
        (workspace / "web" / name).write_text("{}")
    compose = Mock(
        model={"services": {"web": {"environment": {}}}}, get_workspace=lambda: workspace
    )
    compose.project.directory = tmp_path
    monkeypatch.setattr(dependency_volumes, "find_box", Mock(side_effect=[None, Mock()]))
    dependency_volumes.update_volumes(compose, workspace, "")
    overlay = tmp_path / "generated-dependencies.compose.yaml"
    compose.model = json.loads(overlay.read_text())

    if not has_lock_file:
        (workspace / "web/package-lock.json").unlink()
    monkeypatch.setattr(dependency_volumes.process, "capture_output", lambda _: findmnt_result)
    dependency_volumes.update_volumes(compose, workspace, "")
    assert json.loads(overlay.read_text()) == compose.model
    compose.run.assert_not_called()
