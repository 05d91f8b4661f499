"""The containers are killed during a checkpoint and during an undo."""

import json
import os
import subprocess

import pytest

from clide.host.verify.waiting import wait_until
from tests.lab.box import CLI

FILE_COUNT = 3000
WRITE_FILES_PROGRAM = f"""
import os
os.makedirs("src", exist_ok=True)
for number in range({FILE_COUNT}):
    with open(f"src/{{number}}", "wb") as file:
        file.write(os.urandom(30_000))
"""


def get_checksums(box):
    lines = box.run_as_agent("sha256sum src/*").stdout.splitlines()
    return dict(reversed(line.split()) for line in lines)


def take_checkpoint(box):
    return str(json.loads(box.run_cli("checkpoints", "take", "--json").stdout)["id"])


def kill_during_command(box, arguments, has_started):
    containers = [box.get_container(name) for name in ("checkpoints", "web")]
    null_streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    with subprocess.Popen(
        [*CLI, *arguments], env=box.cli_environment, cwd=box.directory, **null_streams
    ) as cli:
        wait_until(has_started, interval_seconds=0.005)
        for container in containers:
            container.kill()
    assert cli.returncode != 0
    box.up("web")


@pytest.mark.slow
def test_kill_during_checkpoint_or_undo_loses_and_corrupts_no_file(create_box):
    box = create_box().up("web")
    box.run_python(WRITE_FILES_PROGRAM)
    first_checksums, first_id = get_checksums(box), take_checkpoint(box)
    assert len(first_checksums) == FILE_COUNT
    box.run_python(WRITE_FILES_PROGRAM)
    second_checksums, sidecar = get_checksums(box), box.get_container("checkpoints")

    kill_during_command(
        box, ["checkpoints", "take"], lambda: "restic" in str(sidecar.top()["Processes"])
    )
    assert get_checksums(box) == second_checksums
    second_id = take_checkpoint(box)

    inodes = {entry.name: entry.inode() for entry in os.scandir(box.workspace / "src")}

    def has_replaced_file():
        entries = os.scandir(box.workspace / "src")
        return any(inodes.get(entry.name, entry.inode()) != entry.inode() for entry in entries)

    kill_during_command(box, ["undo", first_id, "--yes"], has_replaced_file)
    partial_checksums = get_checksums(box)
    assert partial_checksums not in (first_checksums, second_checksums)
    assert all(
        partial_checksums[name] in (first_checksums[name], second_checksums[name])
        for name in partial_checksums
    )
    for checkpoint_id, expected in ((first_id, first_checksums), (second_id, second_checksums)):
        assert box.run_cli("undo", checkpoint_id, "--yes").returncode == 0
        assert get_checksums(box) == expected
        assert box.run_as_agent("ls -A src | wc -l").stdout.strip() == str(FILE_COUNT)
