"""Undo and checkpoints while programs run in the box."""

import json
import shlex

import pytest

from clide.host.verify.waiting import wait_until
from clide.runtime import paths
from tests.lab.sqlite_writer import WRITER_SCRIPT, read_consistent_counter

TMUX = "tmux -L undo-test"


@pytest.fixture(scope="module")
def box(open_checkout):
    with open_checkout() as started_box:
        yield started_box.up("web")


def run_json(box, *arguments):
    result = box.run_cli(*arguments, "--json")
    assert result.stdout, result.stderr
    return json.loads(result.stdout)


def start_writer(box, name, *arguments):
    command = shlex.join([paths.PYTHON, "-c", WRITER_SCRIPT, name, *arguments])
    pid = box.run_as_agent(f"setsid {command} > /tmp/{name}.log 2>&1 & echo $!").stdout.strip()
    wait_until(lambda: box.run_as_agent(f"grep -q ready /tmp/{name}.log").succeeded)
    return int(pid)


def test_undo_kills_database_writer_and_resumes_other_processes(box):
    box.run_as_agent(
        f"{TMUX} new -d -s main bash --norc;"
        f" {TMUX} send 'sleep 601; echo left the foreground' Enter;"
        " setsid sleep 602 > /dev/null 2>&1 & sleep 0.2; kill -STOP $!"
    )
    pid = start_writer(box, "dev.db", "wal")
    checkpoint_id = str(run_json(box, "checkpoints", "take")["id"])
    assert f"python (pid {pid}): dev.db" in box.run_cli("undo", checkpoint_id).stderr
    outcome = run_json(box, "undo", checkpoint_id, "--yes")
    read_consistent_counter(box.workspace / "dev.db")
    assert outcome["left"] == []
    assert [process["pid"] for process in outcome["processes"]] == [pid]
    assert run_json(box, "diff", checkpoint_id)["changes"] == []
    # `+` marks the foreground job, and `T` the process that was stopped before the undo.
    states = box.run_as_agent(
        "ps -C sleep -o stat=,args= --sort=args | grep 'sleep 60'"
    ).stdout.splitlines()
    assert [(state[0], "+" in state) for state in states] == [("S", True), ("T", False)]
    box.run_as_agent(f"{TMUX} kill-server")


def test_checkpoint_pauses_the_writer_of_a_database_that_has_no_locks(box):
    script = """
import itertools, os
os.makedirs("leveldb")
files = [open(f"leveldb/{name}", "wb", 0) for name in ("CURRENT", "data", "LOCK")]
files[1].write(bytes(20_000_000))
for counter in itertools.islice(itertools.count(), 10**8):
    for file in files[::2]:
        os.pwrite(file.fileno(), b"%12d" % counter, 0)
"""
    box.run_as_agent(f"setsid {paths.PYTHON} -c {shlex.quote(script)} > /dev/null 2>&1 &")
    wait_until(lambda: box.run_as_agent("test -s leveldb/LOCK").succeeded)
    # Like an idle server, it has only its working directory there.
    box.run_as_agent("cd leveldb; setsid sleep 604 > /dev/null 2>&1 &")
    checkpoint_id = str(run_json(box, "checkpoints", "take")["id"])
    outcome = run_json(box, "undo", checkpoint_id, "--yes")
    assert outcome["left"] == []
    assert sorted(process["name"] for process in outcome["processes"]) == ["python", "sleep"]
    first, last = (int((box.workspace / "leveldb" / n).read_text()) for n in ("CURRENT", "LOCK"))
    assert first - last in (0, 1)


@pytest.mark.slow
def test_undo_reports_and_preserves_new_commit(box):
    commit = "git -c user.name=Ada -c user.email=a@b commit -q --allow-empty -m"
    box.run_as_agent(f"git init -q -b main app; cd app; {commit} base")
    checkpoint_id = str(run_json(box, "checkpoints", "take")["id"])
    box.run_as_agent(f"cd app; {commit} 'new work'")
    assert "new work (Ada)" in box.run_cli("undo", checkpoint_id).stderr
    assert "branch before-undo/main keeps" in box.run_cli("undo", checkpoint_id, "--yes").stdout
    subjects = box.run_as_agent(
        "cd app; for b in main before-undo/main; do git log -1 --format=%s $b; done"
    )
    assert subjects.stdout == "base\nnew work\n"


@pytest.mark.slow
def test_corrupt_store_is_unhealthy_until_verified(box):
    box.run_as_agent(
        "find . -mindepth 1 -delete; for n in 1 2 3; do head -c 2M /dev/urandom > $n; done"
    )
    checkpoint_id = str(run_json(box, "checkpoints", "take")["id"])
    checksums = box.run_as_agent("sha256sum *").stdout
    zero_packs = (
        "find /var/lib/clide-checkpoints -path '*/restic/data/*' -type f -size +500k -exec sh -c"
        " 'chmod u+w $0; dd if=/dev/zero of=$0 bs=4096 count=1 seek=1 conv=notrunc' {} ';'"
    )
    assert (
        box.get_container("checkpoints").exec_run(["sh", "-c", zero_packs], user="1000").exit_code
        == 0
    )
    assert "store was damaged" in box.run_cli("checkpoints", "take").stderr
    wait_until(lambda: "store was damaged" in box.run_as_root("clide-health").stdout)
    box.run_as_agent("rm *")
    assert run_json(box, "undo", checkpoint_id, "--yes")["left"] == []
    assert box.run_as_agent("sha256sum *").stdout == checksums
    assert run_json(box, "checkpoints", "verify")["had_damage"]
    wait_until(lambda: box.run_as_root("clide-health").succeeded)


@pytest.mark.slow
def test_processes_resume_when_the_service_or_the_watchdog_is_killed_during_an_undo(box):
    """The undo blocks on the lock that it shares with the git watcher."""
    sidecar = box.get_container("checkpoints")
    pid = box.run_as_agent("setsid sleep 603 > /dev/null 2>&1 & echo $!").stdout.strip()

    def is_paused():
        return box.run_as_root(f"ps -o stat= {pid}").stdout.startswith("T")

    hold_lock = "flock /var/lib/clide-checkpoints/*/undo.lock sleep 60"
    request = f"""clide-rpc {paths.CHECKPOINTS_SOCKET} undo '{{"id": "start"}}'"""
    run_json(box, "undo", "--yes")
    for kill in (lambda: box.kill("watchdog"), lambda: sidecar.restart(timeout=0)):
        sidecar.restart(timeout=0)
        wait_until(lambda: box.run_cli("checkpoints").returncode == 0)
        sidecar.exec_run(["sh", "-c", hold_lock], user="1000", detach=True)
        sidecar.exec_run(["sh", "-c", request], detach=True)
        wait_until(is_paused)
        kill()
        wait_until(lambda: not is_paused())
