"""Each unsafe configuration aborts startup with a one-line error, before any service starts."""

import os
import socket

import pytest

from clide.host.verify.waiting import wait_until
from clide.runtime import paths
from tests.slow_cases import mark_slow_except

INVALID_SETTINGS = [
    ({"TTYD_USER": None, "TTYD_PASS": None}, "No login is set"),
    ({"TTYD_PASS": "changeme123456"}, "TTYD_PASS is a sample"),
    ({"TTYD_PASS": "x7Kq2"}, "TTYD_PASS has under 12 characters"),
    ({"TTYD_NO_AUTH": "true"}, "TTYD_NO_AUTH is set together with a login"),
    ({"CLIDE_ALLOWED_HOSTS": "a.test b.test *.com"}, 'entry 3: "*.com" would open every'),
    ({"CLIDE_ALOWED_HOSTS": "a.test"}, "Did you mean CLIDE_ALLOWED_HOSTS?"),
    ({"TTYD_PORT": "47681"}, "Write TTYD_PORT=127.0.0.1:47681"),
    ({"CADDY_HOSTNAME": "a.test {\nrespond hello"}, "CADDY_HOSTNAME contains"),
    ({"PROJECT_DIR": "."}, "contains clide's own .env"),
]


@pytest.mark.parametrize(
    ("env", "message"),
    mark_slow_except([INVALID_SETTINGS[0], INVALID_SETTINGS[-1]], INVALID_SETTINGS),
    ids=lambda value: next(iter(value)) if isinstance(value, dict) else "",
)
def test_invalid_setting_is_rejected(create_box, env, message):
    assert message in create_box(env).get_startup_error()


@pytest.mark.slow
def test_missing_settings_file_is_rejected(create_box):
    box = create_box()
    (box.directory / ".env").unlink()
    assert "run scripts/up" in box.get_startup_error()


def test_partially_restored_state_is_rejected(lab, tmp_path):
    (tmp_path / paths.RESTORE_MARKER_NAME).touch()
    assert "A restore was interrupted" in lab.get_startup_error(
        volumes=[f"{tmp_path}:/var/lib/clide"]
    )


def test_missing_net_admin_is_rejected(lab):
    assert "add --cap-add NET_ADMIN" in lab.get_startup_error()


def test_shared_network_namespace_is_rejected(lab):
    """A lab container with a bridge simulates the host."""
    script = "ip link add docker0 type bridge && echo ready && sleep 60"
    host = lab.start_container("clide-lab", ["sh", "-c", script], cap_add=["NET_ADMIN"])
    wait_until(host.logs)
    message = lab.get_startup_error(cap_add=["NET_ADMIN"], network=f"container:{host.id}")
    assert "without --network host" in message


def test_key_in_environment_variable_is_rejected(lab):
    message = lab.get_startup_error(cap_add=["NET_ADMIN"], environment={"GH_TOKEN": "canary"})
    assert "set GH_TOKEN_FILE" in message
    assert "canary" not in message


def test_workspace_symlinked_to_settings_parent_is_rejected(create_box, tmp_path):
    box = create_box({"PROJECT_DIR": tmp_path / "innocent"})
    (tmp_path / "innocent").symlink_to(box.directory.parent)
    assert "contains clide's own .env" in box.get_startup_error()


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (["etc", "usr", "var", "proc/1"], "the whole file system"),
        ([".ssh", ".bash_history"], "a whole home directory"),
    ],
)
@pytest.mark.slow
def test_root_or_home_directory_as_workspace_is_rejected(create_box, contents, message):
    box = create_box()
    for name in contents:
        (box.workspace / name).mkdir(parents=True)
    assert message in box.get_startup_error()


def test_workspace_with_engine_socket_is_rejected(create_box):
    box = create_box()
    (box.workspace / "run").mkdir(parents=True)
    with socket.socket(socket.AF_UNIX) as fake_socket:
        fake_socket.bind(os.fspath(box.workspace / "run" / "docker.sock"))
    assert "contains the Docker socket" in box.get_startup_error()


@pytest.mark.slow
def test_startup_error_does_not_restart_loop_and_fix_is_applied(create_box):
    box = create_box({"CADDY_HOSTNAME": "box.lab.test", "CLIDE_ALLOWED_HOSTS": "*"})
    box.write_env(COMPOSE_FILE="compose.yaml:compose.server.yaml:compose.override.yaml")
    box.run_compose("up", "--detach", "--no-build", "web")
    wait_until(lambda: "Waiting for .env to change" in box.read_logs())
    wait_until(lambda: "would open every site" in box.run_as_root("clide-health").stdout)
    assert "would open every site" in box.run_cli("status").stderr
    assert box.container.attrs["RestartCount"] == 1
    assert "ttyd" not in box.run_as_root("ps -e").stdout
    box.write_env(CLIDE_ALLOWED_HOSTS="allowed.test")
    box.wait_until_healthy()
