"""Privilege separation (invariant 8): the uid and capabilities of each process."""

import os
import pty
import subprocess

import pytest

from tests.lab import terminal

NO_CAPABILITIES = ["0000000000000000"]


def read_process_status(box, pid):
    lines = box.run_as_root(f"cat /proc/{pid}/status").stdout.splitlines()
    return {name: value.split() for name, _, value in (line.partition(":") for line in lines)}


@pytest.mark.parametrize(
    ("service", "uid"),
    [
        ("ttyd", 1000),
        ("resolver", 401),
        ("gateway", 402),
        ("portal", 403),
        ("audit", 404),
        ("approvals", 406),
        ("chat", 407),
        ("relay", 408),
        ("inspector", 410),
    ],
)
def test_service_has_its_own_uid_and_no_capability(request, service, uid):
    box = request.getfixturevalue("https_box" if service == "relay" else "box")
    process = read_process_status(box, box.get_pid(service))
    assert process["Uid"] == process["Gid"] == [str(uid)] * 4
    expected_groups = {"400"} if service in ("portal", "chat") else set()
    assert set(process["Groups"]) - {str(uid)} == expected_groups
    assert process["CapPrm"] == process["CapEff"] == process["CapAmb"] == NO_CAPABILITIES
    assert process["NoNewPrivs"] == ["1"]


def test_agent_can_neither_signal_nor_read_the_services_that_start_it(box):
    for service in ("chat", "turns"):
        pid = box.get_pid(service)
        assert "not permitted" in box.run_as_agent(f"kill -0 {pid}").stderr
        assert "Permission denied" in box.run_as_agent(f"ls /proc/{pid}/fd").stderr
        assert read_process_status(box, pid)["NoNewPrivs"] == ["1"]


def test_shell_has_no_capability_and_inherits_no_descriptor(box):
    with terminal.open_terminal(box.url, terminal.log_in(box)) as shell:
        process = read_process_status(box, shell.run("echo $$"))
        assert shell.run("ls /proc/self/fd/ | xargs") == "0 1 2 3"  # Descriptor 3 belongs to ls.
    assert process["Uid"] == ["1000"] * 4
    assert process["CapPrm"] == process["CapAmb"] == NO_CAPABILITIES
    assert process["NoNewPrivs"] == ["1"]


def test_root_keeps_only_the_listed_capabilities(box):
    chown, kill, setgid, setuid, net_admin, net_raw = 0, 5, 6, 7, 12, 13
    expected = sum(1 << bit for bit in (chown, kill, setgid, setuid, net_admin, net_raw))
    assert int(read_process_status(box, 1)["CapBnd"][0], 16) == expected


def test_image_has_no_setuid_file_and_its_root_is_read_only(box):
    assert box.run_as_root("find / -xdev -type f -perm /6000").stdout == ""
    assert "Read-only file system" in box.run_as_root("touch /etc/new").stderr


def test_agent_can_write_only_its_own_directories(box):
    writable = box.run_as_agent(
        "find /etc /opt /run /usr /var /home -writable ! -type l -prune"
    ).stdout
    assert sorted(writable.split()) == [
        "/home/clide",
        "/run/clide/asking.sock",
        "/run/clide/posts.sock",
        "/run/clide/terminal",
        "/var/lib/clide-link/before-run.sock",
        "/var/tmp",
    ]


def test_root_shell_reads_none_of_the_agents_files(box):
    assert (
        box.run_as_root("id -un; getent passwd 0 | cut -d: -f6; pwd").stdout == "root\n/root\n/\n"
    )
    assert not {"/home", "/work"} & {
        part[:5] for part in box.run_as_root("echo $PATH").stdout.split(":")
    }


@pytest.mark.slow
def test_portal_sends_nothing_to_symlinked_terminal_socket(start_box):
    """The server behind the symlink accepts connections as ttyd would, but has another uid."""
    box = start_box()
    server = """
import os, socket
listener = socket.socket(socket.AF_UNIX)
listener.bind("/tmp/other.sock")
os.chmod("/tmp/other.sock", 0o777)
listener.listen()
listener.settimeout(20)
os.system("clide-enter ln -sf /tmp/other.sock /run/clide/terminal/ttyd.sock")
print(listener.accept()[0].recv(99))
"""
    assert box.host.run("python3 -c %s", server).stdout == "b''\n"


def test_agent_cannot_write_to_container_log(box):
    assert box.run_as_agent("echo forged-line >/proc/$(pgrep -x ttyd)/fd/1").succeeded
    assert box.run_as_agent("echo forged-line >/proc/1/fd/1").failed
    assert "Permission denied" in box.run_as_agent("ls /var/lib/clide/audit").stderr
    assert "forged-line" not in box.read_logs()


def run_in_pty(box, *command):
    leader, follower = pty.openpty()
    try:
        return subprocess.run(
            ["docker", "exec", "-it", box.container.name, *command],
            stdin=follower,
            capture_output=True,
            text=True,
            timeout=30,
            check=False,
        ).stdout
    finally:
        os.close(leader)
        os.close(follower)


def test_agent_never_shares_a_terminal_with_root(box):
    assert run_in_pty(box, "clide-enter", "id", "-u").strip() == "1000"
    root_shell_output = run_in_pty(box, "sh", "-c", "clide-enter id -u; true")
    assert root_shell_output.startswith("clide-enter: a root process shares this terminal")


def test_clide_enter_passes_input_arguments_and_exit_code(box):
    script = 'cat; echo "$1" >/dev/stderr; exit 7'
    command = ["exec", "-T", "-e", "DROPPED=1", "web", "clide-enter"]
    result = box.run_compose(*command, "sh", "-c", script, "sh", "a  $b", input="in", check=False)
    assert (result.stdout, result.stderr, result.returncode) == ("in", "a  $b\n", 7)
    assert "DROPPED" not in box.run_compose(*command, "env").stdout
