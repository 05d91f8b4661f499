"""CLIDE_DEPENDENCIES=separate, which `clide up` sets on Docker Desktop."""

import json

import pytest

pytestmark = pytest.mark.slow
SEPARATE_SETTINGS = {"CLIDE_DEPENDENCIES": "separate"}


@pytest.fixture(scope="module")
def box(open_checkout):
    with open_checkout(SEPARATE_SETTINGS) as created_box:
        (created_box.workspace / "node_modules").mkdir(parents=True)
        (created_box.workspace / "node_modules/hosts-own").touch()
        created_box.change_owner(501, 20, "workspace", "workspace/node_modules")
        up_result = created_box.run_cli("up")
        assert up_result.returncode == 0, up_result.stderr
        yield created_box


def test_installs_do_not_modify_host_directories(box):
    result = box.run_as_agent("""set -e; test ! -e node_modules/hosts-own
        { npm init -y; npm install @lab/package; npm ci; npm ci; } >&2
        node -r @lab/package -e ''
        python -m venv --without-pip .venv; uv venv --clear; .venv/bin/python -c 'print(43)'""")
    assert result.stdout == "42\n43\n", result.stderr
    assert [path.name for path in (box.workspace / "node_modules").iterdir()] == ["hosts-own"]
    assert list((box.workspace / ".venv").iterdir()) == []


def test_volumes_survive_undo_and_restart(box):
    assert box.run_as_agent("echo source > file; touch node_modules/kept .venv/kept").succeeded
    checkpoint_id = json.loads(box.run_cli("checkpoints", "take", "--json").stdout)["id"]
    assert box.run_as_agent("rm file").succeeded
    assert box.run_cli("undo", str(checkpoint_id), "--yes").returncode == 0
    check_files_command = "test -e file -a -e node_modules/kept -a -e .venv/kept"
    assert box.run_as_agent(check_files_command).succeeded
    box.run_compose("restart", "web")
    box.wait_until_healthy()
    assert box.run_as_agent(check_files_command).succeeded


def test_volumes_are_unreadable_by_root_and_services(box):
    assert box.run_as_agent("chmod 755 /workspace/node_modules").failed
    for user in ("0", "clide-portal"):
        assert "Permission denied" in box.run("ls", "/workspace/node_modules", user=user).stderr


def test_symlinked_dependency_directory_is_rejected(create_box):
    box = create_box(SEPARATE_SETTINGS)
    (box.workspace / "elsewhere").mkdir(parents=True)
    (box.workspace / "node_modules").symlink_to("elsewhere")
    box.change_owner(501, 20, "workspace")
    expected_message = '"node_modules" is not a plain directory'
    assert expected_message in box.run_cli("up").stderr
    assert expected_message in box.get_startup_error()
