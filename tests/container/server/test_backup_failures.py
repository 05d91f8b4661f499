"""Backups and restores that are interrupted, or that encounter files created by an agent."""

import json
import os
import resource
import signal
import subprocess
import sys
import time

import pytest

from clide.host.cli.backup import pause_holder, volume
from clide.host.cli.backup.volume import Volume
from clide.host.verify.waiting import wait_until
from scripts.lab_images import BOX_IMAGE
from tests.lab.box import CLI
from tests.lab.server import require_cli_output

CREATE_UNUSUAL_FILES = r"""
    mkdir ~/odd && cd ~/odd && touch 'back\nslash' 'octal\101' ./--remove-files '"quoted"' ' '
    touch setuid && chmod 6755 setuid && touch -d 1960-01-01 old && touch -d 2200-01-01 future
    ln -s /etc link && ln -P link hard-link && mkdir shut && touch shut/in && chmod 0 shut
    truncate -s 1T $'sparse\351\n' && echo end >> $'sparse\351\n' && mknod whiteout c 0 0
"""
LIST_UNUSUAL_FILES = (
    r"cd ~/odd && find . -printf '%p %M %n %U %T@ %l\n' ! -type d -printf '%s\n' | sort"
)


def is_paused(box):
    return any(box.get_container(name).attrs["State"]["Paused"] for name in ("web", "checkpoints"))


def start_cli(box, *arguments, **options):
    options = {
        "env": box.cli_environment,
        "cwd": box.directory,
        "stderr": subprocess.PIPE,
    } | options
    return subprocess.Popen([*CLI, *arguments], start_new_session=True, **options)


def inject_docker_fault(box, pattern, commands):
    """Return an environment that runs `commands` before each `docker` call matching `pattern`."""
    shim = box.directory / "bin/docker"
    shim.parent.mkdir(exist_ok=True)
    shim.write_text(f"""#!/bin/sh
        PATH=${{PATH#*:}}
        case "$*" in {pattern}) {commands};; esac
        exec docker "$@"
    """)
    shim.chmod(0o755)
    return box.cli_environment | {"PATH": f"{shim.parent}:{os.environ['PATH']}"}


@pytest.mark.slow
def test_box_resumes_after_interrupted_backup(create_box, tmp_path):
    box, backup = create_box().up(), tmp_path / "backups/box.zip"
    backup.parent.mkdir()
    assert box.run_as_agent("head -c 100M /dev/urandom > ~/large").succeeded

    def has_written_one_mib():
        return any(
            temp_path.stat().st_size > 1 << 20
            for temp_path in backup.parent.glob(".clide-backup.*")
        )

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))

    with start_cli(box, "backup", backup, preexec_fn=limit_file_size) as limited_process:
        stderr = limited_process.communicate(timeout=30)[1].decode()
    assert (limited_process.returncode, len(stderr.splitlines()), is_paused(box)) == (
        1,
        1,
        False,
    ), stderr
    assert "too large" in stderr
    unpause_environment = inject_docker_fault(
        box, "*_state:/volume*", f"docker unpause {box.container.id} >&2"
    )
    assert (
        "resumed during the backup"
        in box.run_cli("backup", str(backup), env=unpause_environment).stderr
    )
    assert not is_paused(box)
    create_only_environment = inject_docker_fault(
        box, "*_home:/volume*", 'shift; docker create "$@" >&2; kill $PPID; exit 1'
    )
    assert box.run_cli("backup", str(backup), env=create_only_environment).returncode
    containers = box.lab.docker.containers.list(all=True, filters={"volume": f"{box.name}_home"})
    assert containers == [box.container]
    for signal_number in (signal.SIGINT, signal.SIGKILL):
        assert not list(backup.parent.iterdir())
        with start_cli(box, "backup", backup) as process:
            wait_until(has_written_one_mib, timeout_seconds=20)
            assert is_paused(box)
            os.killpg(process.pid, signal_number)
        wait_until(lambda: not is_paused(box))
        assert not backup.exists()
    assert box.run_as_agent("true").succeeded


@pytest.mark.slow
def test_killed_backup_leaves_no_unstarted_container(start_box, tmp_path):
    box = start_box()
    kill_before_start = (
        'shift; made=$(docker create "$@"); kill -KILL -$PPID; exec docker start -ai $made'
    )
    environment = inject_docker_fault(box, "*_caddy:/volume*", kill_before_start)
    with start_cli(box, "backup", tmp_path / "box.zip", env=environment) as process:
        assert process.wait(30) == -signal.SIGKILL
    volume_filter = {"volume": f"{box.name}_caddy"}
    wait_until(
        lambda: len(box.lab.docker.api.containers(all=True, filters=volume_filter)) == 1,
        timeout_seconds=10,
    )
    wait_until(lambda: not is_paused(box))


@pytest.mark.slow
def test_pause_never_coincides_with_the_start_of_a_health_check(create_box):
    box = create_box().up("web")
    # Each check then exits at once, so the engine is always about to start another.
    box.run_as_root(
        "timeout 100 sh -c 'while sleep 0.02; do : >/run/clide/health-told; done' >&- 2>&- &"
    )
    for _ in range(15):
        command = [sys.executable, pause_holder.__file__, box.container.id]
        assert subprocess.check_output(command, input=b"", timeout=20) == b"paused\n"
    wait_until(lambda: box.container.attrs["State"]["Health"]["Status"] == "healthy")


@pytest.mark.slow
def test_health_check_returns_immediately_after_unpause(start_box):
    box = start_box()

    def is_health_check_sleeping():
        return box.run_as_root("pgrep -xf 'sleep 2'").succeeded

    wait_until(is_health_check_sleeping)
    box.container.pause()
    box.container.unpause()
    wait_until(
        lambda: box.container.attrs["State"]["Health"]["Status"] == "healthy", timeout_seconds=10
    )


@pytest.mark.slow
def test_interrupted_restore_blocks_startup_and_agent_hook_stays_untrusted(create_box, tmp_path):
    box, backup = create_box().up(), tmp_path / "box.zip"
    assert box.run_as_agent(f"git init -q; {CREATE_UNUSUAL_FILES}").succeeded
    expected_listing = box.run_as_agent(LIST_UNUSUAL_FILES).stdout
    box.run_compose("stop")
    require_cli_output(box, "backup", str(backup))
    hook = box.workspace / ".git/hooks/pre-commit"

    restore = ("restore", str(backup), "--yes")
    kill_environment = inject_docker_fault(box, "*_caddy:/volume*--extract*", "kill $PPID; exit")
    assert "Nothing was replaced" in box.run_cli(*restore, env=kill_environment).stderr
    assert box.up().run_as_agent("ls -A /home").stdout == "clide\n"
    box.get_container("checkpoints").pause()
    box.run_as_agent("echo 'echo planted' | install /dev/stdin .git/hooks/pre-commit")
    box.run_compose("kill")
    assert hook.exists()

    # The other volumes are swapped.
    failure_environment = inject_docker_fault(
        box, "*_checkpoints:/volume*rmdir*", "echo No engine >&2; exit 1"
    )
    assert "No engine" in box.run_cli(*restore, env=failure_environment).stderr
    assert "A restore was interrupted" in box.run_cli("backup", str(tmp_path / "half.zip")).stderr
    assert "A restore was interrupted" in box.run_cli("up").stderr

    require_cli_output(box, *restore)
    wait_until(lambda: not hook.exists())
    assert box.run_as_agent(LIST_UNUSUAL_FILES).stdout == expected_listing
    assert (
        box.run_as_agent("find /var/lib/clide /home -maxdepth 1 -writable").stdout
        == "/home/clide\n"
    )


@pytest.mark.slow
def test_backup_rejects_path_in_extra_agent_mount(create_box, tmp_path):
    box = create_box({"COMPOSE_FILE": "compose.yaml:compose.override.yaml:compose.more.yaml"})
    override = {"services": {"web": {"volumes": [f"{tmp_path}/shared:/mnt:ro"]}}}
    (box.directory / "compose.more.yaml").write_text(json.dumps(override))
    assert "in an agent's workspace" in box.run_cli("backup", f"{tmp_path}/shared/box.zip").stderr


@pytest.mark.slow
def test_volumes_are_not_truncated_when_disk_stalls(lab, request, tmp_path):
    """The engine loses output only if the rest just fits its buffers, so many sizes are tried."""
    docker_run = (
        "docker",
        "run",
        "--rm",
        "--network=none",
        "--log-driver=none",
        "--no-healthcheck",
    )
    volumes = []
    for size in map(str, range(1_250_000, 1_750_000, 25_000)):
        docker_volume = lab.docker.volumes.create()
        request.addfinalizer(docker_volume.remove)
        fill = ["-c", f"head -c {size} /dev/urandom > /mnt/file"]
        mount = f"--volume={docker_volume.name}:/mnt"
        subprocess.run([*docker_run, mount, "--entrypoint=sh", BOX_IMAGE, *fill], check=True)
        volumes.append(Volume(size, docker_volume.name, "clide", docker_run))

    def open_after_delay(key):
        if key == volumes[0].key:
            time.sleep(20)
        return (tmp_path / key).open("wb")

    volume.pack_volumes(volumes, open_after_delay)
    volume.stage_volumes(volumes, lambda key: (tmp_path / key).open("rb"))
    for packed_volume in volumes:
        assert (tmp_path / packed_volume.key).stat().st_size > int(packed_volume.key)


@pytest.mark.slow
def test_revocations_survive_swap_interrupted_after_delete(start_box, tmp_path):
    box, backup_path = start_box(), str(tmp_path / "box.zip")
    for name in ("kept", "revoked"):
        require_cli_output(box, "token", "add", name)
    require_cli_output(box, "backup", backup_path)
    require_cli_output(box, "token", "revoke", "revoked")
    delete_access = (
        f"docker run --rm --network=none --volume={box.name}_state:/volume"
        f" --entrypoint=rm {BOX_IMAGE} -r /volume/access; echo Interrupted >&2; exit 1"
    )
    environment = inject_docker_fault(box, "*_state:/volume*rmdir*", delete_access)
    assert "Interrupted" in box.run_cli("restore", backup_path, "--yes", env=environment).stderr
    require_cli_output(box, "restore", backup_path, "--yes")
    listing = json.loads(require_cli_output(box, "token", "list", "--json"))
    assert [token["name"] for token in listing["tokens"]] == ["kept"]
    assert box.run_as_root("ls -d /var/lib/clide/.restoring*").stdout == ""
