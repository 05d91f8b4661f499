"""A box that an earlier version started has no protocol label, and lacks newer executables."""

import json

import pytest

from clide.host.cli.backup.archive import VOLUME_KEYS

VERSION_ERROR = "The box is older than this clide. Run `clide up` to update and restart it."
ENV_CONTENT = "CLIDE_ALLOWED_HOSTS=passthrough:example.com\n"
# As version 0.1.0 prints them: the policy has no `inspector_routes`, and the row has no `field`.
POLICY = {
    "version": 1,
    "entries": [],
    "guards": [],
    "inspected": [],
    "inspect_all": False,
    "chat_hosts": [],
    "proxy": None,
}
BLOCKED_ROW = {
    "name": "example.com",
    "port": 443,
    "protocol": "tcp",
    "method": None,
    "path": None,
    "reason": "not listed",
    "count": 1,
    "last_seen": "2025-01-01T00:00:00+00:00",
    "entry": "example.com",
    "note": None,
}


def build_compose_model(workspace) -> dict[str, object]:
    mount = {"type": "bind", "source": str(workspace), "target": "/workspace"}
    return {
        "name": "project",
        "services": {
            "web": {"image": "clide", "volumes": [mount], "environment": {}},
            "caddy": {"image": "clide-caddy"},
            "checkpoints": {"environment": {"PROJECT_DIR": str(workspace)}},
        },
        "volumes": {key: {"name": f"project_{key}"} for key in VOLUME_KEYS},
    }


@pytest.fixture
def docker_log(install_fake_command, tmp_path):
    (workspace := tmp_path / "workspace").mkdir()
    script = f"""case "$*" in
        ps*) echo 'id||Up 2 hours (healthy)' ;;
        compose*" config "*) echo '{json.dumps(build_compose_model(workspace))}' ;;
        compose* | "image inspect"* | "volume inspect"*) ;;
        *"clide-control policy") echo '{json.dumps(POLICY)}' ;;
        *clide-control*) echo '{{"firewall": true}}' ;;
        *"blocked --json") echo '{json.dumps({"blocked": [BLOCKED_ROW], "crowded_out": 0})}' ;;
        *) echo 'executable file not found' >&2; exit 127 ;;
    esac"""
    return install_fake_command("docker", script)


@pytest.fixture
def run_on_outdated_box(run_clide, open_checkout, docker_log):
    (open_checkout / ".env").write_text(ENV_CONTENT)
    return lambda *arguments: run_clide(f"--env-file={open_checkout / '.env'}", *arguments)


@pytest.mark.parametrize(
    "command",
    [
        "checkpoints",
        "approve",
        "log",
        "blocked",
        "explain example.com",
        "deny passthrough:example.com",
    ],
)
def test_command_prints_one_line_with_the_fix(run_on_outdated_box, open_checkout, command):
    result = run_on_outdated_box(*command.split())
    assert (result.returncode, result.stderr) == (1, f"clide: {VERSION_ERROR}\n")
    assert (open_checkout / ".env").read_text() == ENV_CONTENT


def test_halt_still_works(run_on_outdated_box):
    assert run_on_outdated_box("halt").returncode == 0


def test_down_stops_the_box_and_prints_one_line(run_on_outdated_box, docker_log):
    result = run_on_outdated_box("down")
    assert (result.returncode, result.stderr) == (
        0,
        f"clide: The changes were not checked. {VERSION_ERROR} Run `clide diff`.\n",
    )
    assert any(call.endswith(" down") for call in docker_log.read_text().splitlines())


def test_backup_prints_one_line_and_writes_no_file(run_on_outdated_box, tmp_path):
    result = run_on_outdated_box("backup", tmp_path / "box.zip")
    assert (result.returncode, result.stderr) == (1, f"clide: {VERSION_ERROR}\n")
    assert not (tmp_path / "box.zip").exists()
