"""The tools in the box, and its integration with the host's files and networks."""

import re
import shlex
import shutil
import socket
import subprocess
from types import SimpleNamespace

import httpx
import pytest
import yaml

from clide.host.verify.waiting import wait_until
from scripts.lab_images import BOX_IMAGE
from tests.lab import probes, terminal
from tests.lab.box import ENVIRONMENT
from tests.paths import PROJECT

COMMIT = "git -c user.name=Test -c user.email=test@example.com commit -q --allow-empty -m"


@pytest.mark.parametrize(
    "command",
    [
        *(f"{tool} --version" for tool in ("claude", "codex", "copilot", "gemini", "gh", "glab")),
        *(f"{tool} --version" for tool in ("git", "curl", "rg", "jq", "less", "nano", "vi")),
        *(f"{tool} --version" for tool in ("node", "npm", "pip", "uv")),
        "ssh -V",
        "tmux -V",
        "cd $(mktemp -d) && echo 'int main() {}' >a.c && cc a.c && ./a.out",
        "cd $(mktemp -d) && python -m venv env && env/bin/pip --version",
    ],
)
def test_tool_runs(box, command):
    result = box.run_as_agent(command)
    assert result.succeeded, result.stderr


@pytest.mark.slow
def test_first_terminal_shows_what_is_reachable(start_box):
    box = start_box({"CLIDE_ALLOWED_HOSTS": "allowed.test"})
    with terminal.open_terminal(box.url, terminal.log_in(box)) as shell:
        shell.wait_for_text(r"\$")
    for expected in (
        "/workspace",
        "GitHub",
        "npm",
        "allowed.test",
        "CLIDE_ALLOWED_HOSTS",
        "GH_TOKEN",
    ):
        assert expected in shell.screen


def test_prompt_indicates_disabled_firewall(box, open_box):
    prompt = "bash -ic 'echo $PS1'"
    assert "[firewall off]" in open_box.run_as_agent(prompt).stdout
    assert "[firewall off]" not in box.run_as_agent(prompt).stdout


def test_events_are_json_lines_and_denials_are_logged(lab, box):
    probes.run_curl(box, "-4 https://logged.wild.test https://logged.unlisted.test")
    probes.send_packet(box, lab.get_ipv4("unlisted"), 2525)
    (packet_event,) = wait_until(lambda: box.read_audit_events(port=2525))
    (web_event,) = box.read_audit_events(name="logged.wild.test")
    assert web_event == {
        "v": 1,
        "time": web_event["time"],
        "event": "web",
        "verdict": "allowed",
        "name": "logged.wild.test",
        "address": lab.get_ipv4("shared"),
        "port": 443,
        "method": "GET",
        "path": "/",
        "entry": "*.wild.test",
    }
    assert (packet_event["event"], packet_event["verdict"]) == ("connection", "refused")
    assert box.read_audit_events(name="logged.unlisted.test", event="lookup", verdict="refused")
    log = box.read_logs()
    assert 'lookup refused: "logged.unlisted.test": not listed' in log
    assert re.search(r"tcp refused: \S+ port 2525", log)
    assert "logged.wild.test" not in log


def test_control_characters_in_host_name_are_escaped_in_log(box, passthrough_address):
    hello = probes.build_client_hello(b'\x1b[2J\x07\x9b"\nescaped')
    probes.exchange_bytes(box, passthrough_address, 443, hello)
    line = wait_until(
        lambda: next((t for t in box.read_logs().split("\n") if "escaped" in t), None)
    )
    assert r'web refused: "\x1b[2j\x07\x9b"\nescaped"' in line


@pytest.mark.slow
def test_home_and_audit_log_survive_down_and_up(start_box):
    box = start_box()
    box.run_as_agent("echo kept >~/note; getent hosts before.test")
    wait_until(lambda: box.read_audit_events(name="before.test"))
    box.run_compose("stop")
    assert box.container.attrs["State"]["ExitCode"] == 0
    box.run_compose("down")
    assert box.up("web").run_as_agent("cat ~/note").stdout == "kept\n"
    assert box.read_audit_events(name="before.test")


@pytest.mark.parametrize(("uid", "gid"), [(501, 20), (1001, 0), (1234567890, 1234567890)])
@pytest.mark.slow
def test_agent_uid_matches_project_owner(create_box, uid, gid):
    box = create_box()
    box.workspace.mkdir(0o700)
    box.change_owner(uid, gid, ".", ".env", "workspace")
    result = box.up("web").run_as_agent(
        f"git init -q && {COMMIT} first && touch ~/ok && whoami && id -G"
    )
    assert result.stdout.split() == ["clide", str(gid or 1000)], result.stderr
    assert box.run_as_root("stat -c %u /workspace").stdout.strip() == str(uid)
    assert box.run_as_agent("stat -c %u .git; ssh -G git.test >/dev/null").stdout.strip() == str(
        uid
    )


@pytest.mark.slow
def test_root_owned_project_error_gives_working_fix(create_box):
    box = create_box()
    box.workspace.mkdir()
    (box.workspace / "file").touch()
    box.change_owner(0, 0, "workspace", "workspace/file")
    fix = shlex.split(box.get_startup_error().partition("on the host: ")[2])
    box.run_as_host_root(*fix)
    assert box.up("web").run_as_agent("echo more >>file && touch new").succeeded


@pytest.mark.slow
def test_box_works_on_a_network_with_no_ipv6(lab, database, create_box):
    """The shipped network has none, while the lab's has."""
    box = create_box({"CLIDE_ALLOWED_HOSTS": "http://db:9000"})
    override = box.directory / "compose.override.yaml"
    override.write_text(override.read_text().replace(f"{lab.name}\n", f"{database}\n"))
    assert probes.run_curl(box.up("web"), "--fail http://db:9000").succeeded
    assert probes.send_packet(box, "db", 5432) == "ECONNREFUSED"


def link_virtual_environment(directory):
    """Share the checkout's packages but not its bin/, where scripts/up writes `clide`."""
    (directory / "bin").mkdir(parents=True)
    for name in ("bin/python", "lib", "pyvenv.cfg", "installed-lock.txt"):
        (directory / name).symlink_to(PROJECT / ".venv" / name)


def test_scripts_up_prints_a_login_and_git_commits_from_both_sides(lab, create_box, tmp_path):
    box = create_box({"TTYD_PASS": None})
    tracked_files = subprocess.check_output(
        ["git", "ls-files"], cwd=PROJECT, text=True
    ).splitlines()
    for name in tracked_files:
        (box.directory / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(PROJECT / name, box.directory / name)
    link_virtual_environment(box.directory / ".venv")
    box.write_env(CLIDE_EXTRA_CA=None)
    project = tmp_path / "my project"
    project.mkdir()
    subprocess.run(f"git init -q && {COMMIT} first", shell=True, cwd=project, check=True)

    up_command = [box.directory / "scripts/up", project]
    result = subprocess.run(
        up_command, env=ENVIRONMENT, capture_output=True, text=True, check=False
    )
    assert not (box.directory / ".venv/bin/clide").samefile(PROJECT / ".venv/bin/clide")
    assert box.url in result.stdout, result.stderr[-2000:]
    box.password = re.search(r"Password: +(\S+)", result.stdout)[1]
    with terminal.open_terminal(box.url, terminal.log_in(box)) as shell:
        assert shell.run(f"{COMMIT} second && echo done") == "done"
    subprocess.run(f"{COMMIT} third", shell=True, cwd=project, check=True)
    assert box.run_as_agent(f"{COMMIT} fourth && git rev-list --count HEAD").stdout == "4\n"


@pytest.mark.slow
def test_engine_created_workspace_is_owned_by_operator(create_box):
    box = create_box()
    box.change_owner(1001, 1001, ".")
    assert (
        box.up("web").run_as_agent("touch new && stat -c %u . new").stdout.split() == ["1001"] * 2
    )


@pytest.mark.parametrize(
    "quote",
    ["", "'", '"'],
    ids=["bare", "single", "double"],
)
@pytest.mark.slow
def test_env_file_with_bom_and_crlf_is_parsed(create_box, quote):
    box = create_box({"TTYD_PASS": None})
    box.password = "pa$word#1-x7Kq2é"
    lines = [
        *(box.directory / ".env").read_text().splitlines(),
        f"export TTYD_PASS={quote}{box.password}{quote}",
        f"CLIDE_ALLOWED_HOSTS = {quote}allowed.test, *.wild.test,{quote} # the docs",
    ]
    (box.directory / ".env").write_text("\n".join(lines), encoding="utf-8-sig", newline="\r\n")
    box.up()
    assert httpx.get(box.url, auth=(box.user, box.password)).status_code == 200
    assert httpx.get(box.url, auth=(box.user, "pa#1-x7Kq2é")).status_code == 401
    assert probes.run_curl(box, "--fail https://allowed.test https://a.wild.test").succeeded


@pytest.fixture
def database(lab, tmp_path):
    """PostgreSQL in a separate Compose project, on an internal network."""
    name = f"{lab.name}-app"
    script = (
        "echo 'host all all all trust' >>$$(ls /etc/postgresql/*/main/pg_hba.conf);"
        "pg_conftool set listen_addresses '*';"
        "service postgresql start; python3 -m http.server 9000"
    )
    project = {
        "name": name,
        "services": {
            "db": {
                "image": "clide-lab",
                "command": ["sh", "-c", script],
                "dns": [lab.nameserver],
                "healthcheck": {"test": "curl -s localhost:9000", "interval": "1s"},
            }
        },
        "networks": {
            "default": {
                "internal": True,
                "ipam": {"config": [{"subnet": str(lab.find_free_subnet())}]},
            }
        },
    }
    (tmp_path / "compose.yaml").write_text(yaml.safe_dump(project))

    def run_compose(*arguments):
        subprocess.run(["docker", "compose", *arguments], cwd=tmp_path, env=ENVIRONMENT, check=True)

    try:
        run_compose("up", "--wait")
        yield f"{name}_default"
    finally:
        run_compose("down", "--timeout", "0")


@pytest.mark.slow
def test_database_of_another_project_is_reachable_only_on_listed_port(database, create_box):
    box = create_box({"CLIDE_NETWORKS": database, "CLIDE_ALLOWED_HOSTS": "db:5432"}).up("web")
    body = (3 << 16).to_bytes(4) + b"user\0postgres\0\0"
    reply = probes.exchange_bytes(box, "db", 5432, (len(body) + 4).to_bytes(4) + body)
    assert reply.startswith(b"R\0\0\0\x08\0\0\0\0")  # AuthenticationOk
    assert probes.send_packet(box, "db", 9000) == "ECONNREFUSED"
    box.write_env(CLIDE_ALLOWED_HOSTS="db:9000")
    box.run_compose("restart", "web")
    box.wait_until_healthy()
    assert probes.send_packet(box, "db", 9000) == "sent"


@pytest.mark.slow
def test_server_on_host_is_reachable_only_on_listed_port(lab, create_box):
    with (
        socket.create_server((lab.gateway, 0)) as listed_server,
        socket.create_server((lab.gateway, 0)) as unlisted_server,
    ):
        port, other_port = listed_server.getsockname()[1], unlisted_server.getsockname()[1]
        box = create_box({"CLIDE_ALLOWED_HOSTS": f"host.docker.internal:{port}"}).up("web")
        assert probes.send_packet(box, "host.docker.internal", port) == "sent"
        assert probes.send_packet(box, "host.docker.internal", other_port) == "ECONNREFUSED"
        listed_server.settimeout(5)
        with listed_server.accept()[0] as connection:
            assert connection.recv(99) == b"probe"


@pytest.mark.slow
def test_image_runs_standalone_with_tty(lab, tmp_path):
    password = "canary-from-a-file"
    (tmp_path / "password").write_text(password + "\n")
    container = lab.start_container(
        BOX_IMAGE,
        None,
        cap_add=["NET_ADMIN"],
        tty=True,
        environment={"TTYD_USER": "me", "TTYD_PASS_FILE": "/etc/clide/private/password"},
        volumes=[f"{tmp_path / 'password'}:/etc/clide/private/password:ro"],
    )
    for _ in ("first start", "restart"):
        container.reload()
        address = container.attrs["NetworkSettings"]["Networks"][lab.name]["IPAddress"]
        box = SimpleNamespace(url=f"http://{address}:7681/", user="me", password=password)
        with httpx.Client(transport=httpx.HTTPTransport(retries=5)) as anonymous_client:
            assert anonymous_client.get(box.url).status_code == 401
        with terminal.open_terminal(box.url, terminal.log_in(box)) as shell:
            assert shell.run("grep NoNewPrivs /proc/self/status") == "NoNewPrivs: 1"
            assert shell.run("ps -o tty= -C ttyd") == "?"
            assert shell.run(f"curl -s {lab.get_ipv4('unlisted')}; echo $?") == "7"
        assert (
            container.exec_run(["clide-enter", "sh", "-c", probes.SEARCH_FOR_CANARY]).output == b""
        )
        container.restart()
    container.kill()
