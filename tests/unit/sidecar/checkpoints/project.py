"""A workspace and its checkpoint service, on real files and the real restic."""

import os
import stat
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import replace

from clide.host.verify.waiting import wait_until
from clide.ipc import protocol
from clide.ipc.checkpoints import BeforeRunParams
from clide.ipc.sidecar_config import SidecarConfig
from clide.lib.checkpoints import run_lock
from clide.lib.checkpoints.manifest import Manifest
from clide.lib.workspace.workspace import Workspace
from clide.sidecar.checkpoints.service import CheckpointService
from clide.util.mounts import get_project_id
from tests.paths import PROJECT

MB = 10**6
_GIT_ENVIRONMENT = {"GIT_CONFIG_GLOBAL": "/dev/null", "GIT_CONFIG_SYSTEM": "/dev/null"} | {
    f"GIT_{role}_{field}": value
    for role in ("AUTHOR", "COMMITTER")
    for field, value in (("NAME", "Ada"), ("EMAIL", "ada@example.com"))
}
_ACQUIRE_RUN_LOCK = (
    "import sys; from clide.lib.checkpoints.run_lock import acquire_run_lock;"
    " acquire_run_lock(sys.argv[1], int(sys.argv[2]))"
)
_CLOSE_DESCRIPTORS = "import os; os.closerange(3, 100)"


class Project:
    def __init__(self, directory):
        self.root, self.store, self.shared, self.outside = subdirectories = [
            directory / name for name in ("workspace", "store", "shared", "outside")
        ]
        for subdirectory in subdirectories:
            subdirectory.mkdir(exist_ok=True)
        self.config = SidecarConfig(get_project_id(self.root, ""), os.getuid(), 0, 0, box_started=0)
        self.restart_service()

    def restart_service(self):
        self.service = CheckpointService(self.root, self.store, self.shared, lambda: self.config)

    def start_box(self):
        self.config = replace(self.config, box_started=self.config.box_started + 1)
        self.service.run_due_jobs()

    def set_options(self, **options):
        self.config = replace(self.config, settings={"checkpoints": options})

    def send_request(self, method, **fields):
        request = protocol.Request(method, fields)
        handler, params = protocol.route_request(request, self.service.build_operator_handlers())
        return handler.function(params, lambda _: None)

    def take_run_checkpoint(self, agent=None):
        return self.service.take_before_run(BeforeRunParams(agent), lambda _: None)["id"]

    @contextmanager
    def run_agent(self, name=None):
        checkpoint_id = self.take_run_checkpoint(name)
        argv = [
            sys.executable,
            "-c",
            f"{_ACQUIRE_RUN_LOCK}; {_CLOSE_DESCRIPTORS}; print(); input()",
            self.shared,
            str(checkpoint_id),
        ]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen(argv, cwd=PROJECT, **pipes) as agent:
            assert agent.stdout.readline()
            try:
                yield checkpoint_id
            finally:
                agent.kill()
        wait_until(lambda: not run_lock.is_run_active(self.shared, checkpoint_id))

    def take_periodic_checkpoint(self):
        return self.service._manager.take_checkpoint("periodic").id

    def list_ids(self):
        return [checkpoint["id"] for checkpoint in self.send_request("list")["checkpoints"]]

    def get_changes(self, **fields):
        return {
            row["path"]: row["change"] for row in self.send_request("diff", **fields)["changes"]
        }

    def get_skipped_paths(self):
        self.send_request("take")
        return {row["path"]: row["why"] for row in self.send_request("skipped")["skipped"]}

    def scan_skipped_paths(self):
        """Faster than `get_skipped_paths`, because restic is not run."""
        with Workspace(self.root) as workspace:
            manifest, _ = self.service._get_current_manager()._scan_workspace(
                workspace, None, Manifest()
            )
        return {os.fsdecode(path): reason for path, reason in manifest.skipped.items()}

    def write_file(self, path, content=b"text\n"):
        file = self.root / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)

    def run_shell(self, script):
        subprocess.run(
            ["sh", "-ec", script], cwd=self.root, env=os.environ | _GIT_ENVIRONMENT, check=True
        )

    def get_output(self, script):
        command, environment = ["sh", "-ec", script], os.environ | _GIT_ENVIRONMENT
        return subprocess.check_output(command, cwd=self.root, env=environment, text=True).strip()

    def snapshot_files(self):
        return snapshot_directory(self.root)


def snapshot_directory(root):
    snapshot = {}
    for path in [root, *root.rglob("*")]:
        mode = path.lstat().st_mode
        content = path.read_bytes() if stat.S_ISREG(mode) else None
        snapshot[str(path.relative_to(root))] = (
            mode,
            os.readlink(path) if path.is_symlink() else content,
        )
    return snapshot
