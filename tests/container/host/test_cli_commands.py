"""The `clide` command against a checkout's box that plain Compose started."""

import json
import os
import signal
import subprocess

import pytest

from clide.host.cli import subscriptions
from clide.host.cli.compose import Compose
from clide.host.cli.projects import Project
from clide.host.verify.waiting import wait_until
from tests.lab import probes, terminal
from tests.lab.box import CLI
from tests.lab.host_terminal import run_cli_in_terminal

slow = pytest.mark.slow


@pytest.fixture
def editable_box(box):
    """The shared box, with its .env restored afterwards."""
    yield box
    box.write_env()
    assert box.run_as_root("clide-control sync").succeeded


@pytest.fixture
def install_fake_gemini(box):
    """Return a function that installs a script as `gemini`."""

    def install_script(script):
        install_command = "mkdir -p ~/.local/bin; install /dev/stdin ~/.local/bin/gemini"
        assert (
            box.run_cli(
                "exec", "sh", "-c", install_command, input=f"#!/bin/bash\n{script}"
            ).returncode
            == 0
        )

    yield install_script
    box.run_as_agent("rm ~/.local/bin/gemini")


def start_cli(box, *arguments):
    return subprocess.Popen(
        [*CLI, *arguments],
        env=box.cli_environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
    )


def can_reach(box, host):
    return probes.run_curl(box, f"--fail http://{host}/").succeeded


def test_exec_forwards_arguments_streams_and_exit_code(box):
    arguments = ["", "a b", "$HOME", "--help", "--", ";", "é\n"]
    script = 'cat; printf "%s|" "$(id -u)" "$PWD" "$@" >&2; exit 42'
    data = os.urandom(300_000)
    result = box.run_cli("exec", "sh", "-c", script, "sh", *arguments, input=data, text=False)
    assert (result.returncode, result.stdout) == (42, data)
    assert result.stderr.decode().split("|") == ["1000", "/workspace", *arguments, ""]
    assert box.run_cli("exec", "no-such-command").returncode == 127


@pytest.mark.parametrize("name", ["TERM", "INT", pytest.param("HUP", marks=slow)])
def test_exec_forwards_signal(box, name):
    script = f"trap 'echo caught; exit 7' {name}; echo ready; while :; do sleep 0.1; done"
    with start_cli(box, "exec", "env", "-i", "sh", "-c", script) as clide:
        assert clide.stdout.readline() == b"ready\n"
        clide.send_signal(signal.Signals[f"SIG{name}"])
        assert (clide.stdout.read(), clide.wait()) == (b"caught\n", 7)


@slow
def test_exec_terminates_command_on_closed_pipe(box):
    with start_cli(box, "exec", "yes") as clide:
        assert clide.stdout.readline() == b"y\n"
        clide.stdout.close()
        assert clide.wait(timeout=15) == 128 + signal.SIGPIPE
    wait_until(lambda: box.run_as_root("pgrep -x yes").failed)


def test_shell_forwards_resize_and_control_keys(box):
    script = "trap 'stty size' WINCH; stty size; until read -rsn1 -t0.1 k; do :; done"
    with run_cli_in_terminal(box, "shell", "-c", f'{script}; printf "got %q" "$k"; exit 3') as host:
        host.wait_for_text("40 150")
        host.resize(30, 100)
        host.wait_for_text("30 100")
        host.type_text("\x10")
        host.wait_for_text(r"got \$'\\020'")
        assert host.wait_for_exit() == 3


def test_agent_session_is_shared_with_browser(box, install_fake_gemini):
    install_fake_gemini('printf "<%s>" "$@"; read -r answer; echo "heard $answer"; exit 9')
    with run_cli_in_terminal(box, "gemini", "a;", "#{pid} $x") as host:
        host.wait_for_text(r"<a;><#\{pid\} \$x>")
        with terminal.open_terminal(box.url, terminal.log_in(box)) as browser:
            browser.wait_for_text("<a;>")
            browser.type_text("the browser\r")
            assert host.wait_for_exit() == 9
            assert browser.run("echo still here") == "still here"
        host.wait_for_text(r"(?s)\[exited\].*heard the browser")


@slow
def test_agent_survives_terminal_close_but_not_sigterm(box, install_fake_gemini):
    install_fake_gemini('echo ready; exec sleep "$1"')
    with run_cli_in_terminal(box, "gemini", "601") as host:
        host.wait_for_text("ready")
    wait_until(lambda: box.run_as_agent("tmux list-sessions -F '#S'").stdout == "main\n")
    assert box.run_as_agent("pkill -xf 'sleep 601'").succeeded
    with run_cli_in_terminal(box, "gemini", "602") as host:
        host.wait_for_text("ready")
        host.process.terminate()
        assert host.wait_for_exit() == 128 + signal.SIGTERM


@slow
def test_claude_reaches_its_prompt(box):
    with run_cli_in_terminal(box, "claude") as host:
        host.wait_for_text("bypass.{1,12}permissions")
        host.process.terminate()
        host.wait_for_exit()
    assert box.run_as_root("pgrep -x claude").failed


def test_allow_and_deny_are_active_on_return(editable_box):
    before = (editable_box.directory / ".env").read_bytes()
    assert editable_box.run_cli("allow", "unlisted.test").stdout == "unlisted.test is allowed.\n"
    assert can_reach(editable_box, "unlisted.test")
    denied = editable_box.run_cli("deny", "unlisted.test")
    assert denied.stdout == "unlisted.test is denied.\n", (
        denied.stderr + editable_box.read_logs()[-2000:]
    )
    assert not can_reach(editable_box, "unlisted.test")
    assert (editable_box.directory / ".env").read_bytes() == before


@slow
def test_deny_revokes_grant_and_overrides_wildcard(editable_box):
    before = (editable_box.directory / ".env").read_bytes()
    assert editable_box.run_cli("allow", "unlisted.test", "--for", "30m").returncode == 0
    assert can_reach(editable_box, "unlisted.test")
    assert "unlisted.test" in editable_box.run_cli("status").stdout
    assert editable_box.run_cli("deny", "unlisted.test").returncode == 0
    assert not can_reach(editable_box, "unlisted.test")
    assert (editable_box.directory / ".env").read_bytes() == before
    assert (
        json.loads(editable_box.run_cli("deny", "a.wild.test", "--json").stdout)["added"]
        == "!a.wild.test"
    )
    assert (can_reach(editable_box, "a.wild.test"), can_reach(editable_box, "b.wild.test")) == (
        False,
        True,
    )


def test_status_shows_credential_sources_but_no_values(box):
    plain, as_json = box.run_cli("status", "--all"), box.run_cli("status", "--json")
    assert plain.returncode == as_json.returncode == 0
    sources = {
        "claude": "ANTHROPIC_API_KEY",
        "copilot": "GH_TOKEN",
        "codex": "clide login openai",
        "gemini": "clide login gemini",
    }
    for agent, source in sources.items():
        assert any(agent in line and source in line for line in plain.stdout.splitlines())
    assert "canary" not in plain.stdout + plain.stderr + as_json.stdout


@slow
def test_up_restarts_only_for_a_setting_that_needs_it(create_box):
    box = create_box()
    assert box.run_cli("up").returncode == 0

    def get_container_instance():
        return box.container.id, box.container.attrs["State"]["StartedAt"]

    initial_instance = get_container_instance()
    box.write_env(CLIDE_ALLOWED_HOSTS="*.com")
    wait_until(lambda: box.run_cli("status").returncode == 1)
    assert "every .com site" in box.run_cli("up").stderr
    box.write_env(CLIDE_ALLOWED_HOSTS="allowed.test")
    result = box.run_cli("up")
    assert str(box.directory / ".env") in result.stderr
    assert box.url in result.stdout, result.stderr
    assert (get_container_instance(), can_reach(box, "allowed.test")) == (initial_instance, True)
    box.write_env(CLIDE_SESSION_LIFETIME="1h")
    assert "CLIDE_SESSION_LIFETIME cannot change while it runs" in box.run_cli("up").stderr
    assert get_container_instance() != initial_instance
    assert json.loads(box.run_cli("open", "--json").stdout)["url"] == box.url
    assert box.run_cli("logs").stdout.startswith("boot: info: The box is starting.\n")
    assert box.run_cli("down").returncode == 0
    assert box.run_cli("status").returncode == 3
    assert box.run_cli("exec", "cat", input="only this").stdout == "only this"


@slow
def test_login_reads_key_without_echo_and_applies_it(lab, editable_box):
    with run_cli_in_terminal(editable_box, "login", "gemini") as host:
        host.wait_for_text("not shown")
        host.type_text("AIza-canary-typed\r")
        assert host.wait_for_exit() == 0
        assert "canary" not in host.screen
    get_arrivals = lab.record_arrivals()
    editable_box.run_as_agent(
        'curl -H "x-goog-api-key: $GEMINI_API_KEY" https://generativelanguage.googleapis.com/'
    )
    assert "AIza-canary-typed" in str(get_arrivals("request", editable_box))


@slow
def test_claude_token_is_created_in_separate_container(lab, box):
    command = subscriptions.build_setup_token_command(Compose(Project(box.directory)))
    assert f"--network={lab.name}" in command
    with run_cli_in_terminal(box, "login", "claude") as host:
        host.wait_for_text("oauth")
        containers = lab.docker.containers.list(filters={"network": lab.name})
        (login_container,) = (c for c in containers if c.attrs["Args"] == ["setup-token"])
        try:
            assert [mount["Type"] for mount in login_container.attrs["Mounts"]] == ["bind"]
            assert login_container.attrs["HostConfig"]["LogConfig"]["Type"] == "none"
            assert box.run_as_root("pgrep -f 'setup-toke[n]'").failed
        finally:
            login_container.kill()
        assert host.wait_for_exit() == 1


@slow
def test_chatgpt_login_warns_about_token_exposure(lab, editable_box):
    get_arrivals = lab.record_arrivals()
    with run_cli_in_terminal(editable_box, "login", "codex") as host:
        host.wait_for_text(r"can then read that token(?s:.*)\[y/N\]")
        host.type_text("y\r")
        wait_until(lambda: "deviceauth" in str(get_arrivals("request", editable_box)))
    assert "CLIDE_OWN_LOGIN='codex'" in (editable_box.directory / ".env").read_text()
