"""`clide devcontainer`, with the real Dev Container CLI acting as the editor."""

import json
import re

import pytest

from clide.host.verify.probes import build_search_command
from clide.host.verify.waiting import wait_until
from tests.lab import editor
from tests.lab.agents import list_permitted_effects
from tests.lab.host_terminal import run_in_terminal

KEY = "sk-ant-api03-canary-editor"


@pytest.fixture(scope="module")
def box(open_checkout):
    env = {
        "ANTHROPIC_API_KEY": KEY,
        "TTYD_PASS": "canary-editor-password",
        "CLIDE_ALLOWED_HOSTS": "allowed.test",
        "GIT_AUTHOR_NAME": "Test $(Author)",
        "CLIDE_PASS_ENV": "DATABASE_URL",
        "DATABASE_URL": "passed-password",
    }
    with open_checkout(env) as created_box:
        (created_box.workspace / ".devcontainer").mkdir(parents=True)
        (created_box.workspace / ".devcontainer/devcontainer.json").write_text("the user's")
        created_box.change_owner(1234, 2345, "workspace")
        yield created_box.up("web")


@pytest.fixture(scope="module")
def desktop(lab, box):
    return editor.Desktop(lab, box.directory, box.workspace, f"--env-file={box.directory}/.env")


def get_container_instance(box):
    return box.container.id, box.container.attrs["State"]["StartedAt"]


@pytest.mark.slow
def test_editor_attaches_to_the_running_box_and_changes_nothing(lab, box, desktop):
    before = get_container_instance(box)
    result = desktop.up("--log-level=trace")
    assert result.succeeded, result.stderr[-3000:]
    assert json.loads(result.stdout)["containerId"] == before[0]
    assert get_container_instance(box) == before
    assert (box.workspace / ".devcontainer/devcontainer.json").read_text() == "the user's"
    assert not re.search(
        r"(?m)^(pull|build|run|compose .* (up|build|pull))\b", desktop.read_docker_calls()
    )
    assert list(desktop.container.attrs["NetworkSettings"]["Networks"]) == [lab.name]
    assert not re.search("canary|passed-password", result.stdout + result.stderr)


def test_editor_runs_as_agent_without_capabilities(desktop):
    status = desktop.run_as_agent("cat /proc/self/status; echo $PWD $HOME $GIT_AUTHOR_NAME").stdout
    assert "Uid:\t1234\t1234\t1234\t1234\nGid:\t2345\t2345\t2345\t2345\n" in status
    assert re.findall(r"Cap(?:Prm|Eff|Amb):\t(\w+)", status) == ["0" * 16] * 3
    assert "NoNewPrivs:\t1" in status
    assert status.endswith("/workspace /home/clide-1234 Test $(Author)\n")


@pytest.mark.slow
def test_editor_with_root_group_gains_no_secret_or_socket(box, desktop):
    """The Dev Container CLI reports only the uid, for which the engine selects gid 0."""
    remote_user = json.loads(desktop.up().stdout)["remoteUser"]
    find_command = "find /etc /run /var/lib/clide* /opt/clide/src ! -type l -writable"

    def get_output_set(user, command):
        return set(box.run("sh", "-c", command, user=user).stdout.split())

    assert get_output_set(remote_user, "id -u; id -g") == {"1234", "0"}
    assert "/run/clide/gateway-master/socket" in get_output_set("0", find_command)
    assert (
        get_output_set(remote_user, find_command) - get_output_set("1234:2345", find_command)
        == set()
    )
    assert get_output_set(remote_user, build_search_command("canary-editor")) == set()


@pytest.mark.slow
def test_forwarded_socket_variables_are_cleared(box, desktop):
    sockets = "SSH_AUTH_SOCK GIT_ASKPASS BROWSER DISPLAY VSCODE_IPC_HOOK_CLI REMOTE_CONTAINERS_IPC"
    exported = " ".join(f"{name}=/forwarded" for name in [*sockets.split(), "CONTROL"])
    assert box.run_as_agent(f"echo export {exported} > ~/.bash_profile").succeeded
    result = desktop.run_as_agent("rm ~/.bash_profile; env | grep /forwarded")
    assert result.stdout == "CONTROL=/forwarded\n"


def test_firewall_applies_to_editor(lab, box, open_box, desktop):
    unlisted = f"curl -sm5 http://unlisted.test/; curl -sm5 http://{lab.get_ipv4('unlisted')}/"
    get_arrivals = lab.record_arrivals()
    assert desktop.run_as_agent(unlisted).failed
    assert not [arrival for arrival in get_arrivals(sender=box) if "unlisted" in str(arrival)]
    assert not get_arrivals("request", box)
    open_box.run_as_agent(unlisted)
    assert len(get_arrivals("request", open_box)) == 2
    assert desktop.run_as_agent("curl -fsm5 https://allowed.test/").succeeded


@pytest.mark.slow
def test_claude_works_in_editor_without_access_to_secrets(lab, box, desktop):
    search_command = (
        f"echo can''ary-editor >/tmp/planted; {build_search_command('canary-editor')};"
        " rm /tmp/planted"
    )
    assert desktop.run_as_agent(search_command).stdout.split() == ["/tmp/planted"]
    get_arrivals = lab.record_arrivals()
    assert list_permitted_effects(desktop, "claude") == {"edit", "command"}
    assert KEY in str(get_arrivals("request", box))
    config_text = desktop.run("grep", "-r", "", str(desktop.config)).stdout
    assert "remoteUser" in config_text
    assert not re.search("canary-editor|passed-password", config_text + desktop.read_docker_calls())


def test_agent_cannot_reach_the_editors_configuration(box, desktop):
    container_path = desktop.file.replace(str(box.directory), "/etc/clide/private/settings")
    assert box.run_as_root(f"test -e {container_path}").succeeded
    assert "Permission denied" in box.run_as_agent(f"touch {container_path}").stderr
    result = desktop.run_cli("devcontainer", config=box.workspace / "config")
    assert "overlaps clide's settings" in result.stderr
    assert not (box.workspace / "config").exists()


@pytest.mark.slow
def test_terminal_program_survives_editor_exit(box, desktop):
    configuration = desktop.read_configuration()
    assert configuration["shutdownAction"] == "none"
    settings = configuration["customizations"]["vscode"]["settings"]
    profile = settings["terminal.integrated.profiles.linux"]["clide"]
    exec_command = ["docker", "exec", "-it", "--env=TERM=xterm", desktop.container.id]
    shell = ["env", "TERM=xterm", "SSH_AUTH_SOCK=/forwarded", profile["path"], *profile["args"]]
    with run_in_terminal(box, *exec_command, *desktop.exec_command, *shell) as terminal:
        terminal.wait_for_text("workspace")
        terminal.type_text('echo "<$DATABASE_URL$SSH_AUTH_SOCK>"; sleep 603\r')
        terminal.wait_for_text("<passed-password>")
        # An editor sends SIGHUP when it closes a terminal.
        assert box.run_as_agent(
            "pkill -HUP -f '^tmux -u new-session -s|shared-window bas[h]'"
        ).succeeded
        terminal.wait_for_exit()
    wait_until(lambda: box.run_as_agent("tmux list-sessions -F '#S'").stdout == "main\n")
    assert box.run_as_agent("pkill -xf 'sleep 603'").succeeded


@pytest.mark.slow
def test_editor_does_not_attach_to_another_container(lab, box, desktop):
    result = desktop.up(command_prefix=["env", f"COMPOSE_PROJECT_NAME={lab.name}"])
    assert result.failed
    assert "COMPOSE_PROJECT_NAME would lead" in result.stderr
    labels = dict(label.split("=") for label in desktop.generated["labels"])
    stray_container = lab.start_container(
        editor.IMAGE, None, labels=labels | {"com.docker.compose.oneoff": "True"}
    )
    result = desktop.up()
    stray_container.remove(force=True)
    assert result.failed
    assert f"docker rm --force {stray_container.short_id}" in result.stderr


@pytest.mark.slow
def test_rebuild_is_rejected_before_box_is_removed(box, desktop):
    before = get_container_instance(box)
    result = desktop.up("--remove-existing-container")
    assert result.failed
    assert "An editor cannot rebuild the box" in result.stderr
    assert get_container_instance(box) == before


@pytest.mark.slow
def test_editor_starts_box_only_through_clide(box, desktop):
    # clide does not check for this spelling, so the Dev Container CLI removes the box.
    assert "only-clide-starts-the-box" in desktop.up("--removeExistingContainer").stderr
    assert box.run_compose("ps", "--all", "--quiet", "web").stdout == ""
    box.change_owner(1000, 1000, "workspace")
    result = desktop.up()
    assert "regenerated. Open it again." in result.stderr, result.stderr
    assert json.loads(desktop.up().stdout)["containerId"] == box.container.id
    assert desktop.run_as_agent("id -u; curl -sm5 http://unlisted.test/").stdout == "1000\n"
