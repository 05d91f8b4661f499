"""A workspace or a .env that is itself a mount point."""

import pytest

from clide.runtime import paths
from scripts.lab_images import BOX_IMAGE

# Tests may not change the host's mount table, so the nested mount exists only in the container.
NESTED_WORKSPACE = "/etc/clide/private/settings/workspace"
APPEND_PROGRAM = """
import pathlib
from clide.host.cli.file_update import update_file
update_file(pathlib.Path("/tmp/.env"), lambda content: content + b"NEW=1\\n")
"""


@pytest.mark.slow
def test_workspace_that_is_a_mount_point_is_accepted(create_box):
    box = create_box(web={"volumes": [f"./workspace:{NESTED_WORKSPACE}:ro"]})
    box.workspace.mkdir()
    assert box.up("web").run_as_agent("touch /workspace/file").succeeded


def test_bind_mounted_env_file_is_updated(lab, tmp_path):
    (path := tmp_path / ".env").write_bytes(b"OLD=1\n")
    lab.docker.containers.run(
        BOX_IMAGE,
        entrypoint=[paths.PYTHON, "-I", "-c", APPEND_PROGRAM],
        volumes=[f"{path}:/tmp/.env"],
        network="none",
        remove=True,
    )
    assert path.read_bytes() == b"OLD=1\nNEW=1\n"
