"""`clide doctor`. Its lookups go to the lab's name server, as the box's would."""

import json
import os
import socket

import pytest

from tests.lab import probes


def run_doctor(box, **options):
    result = box.run_cli("doctor", "--json", **options)
    assert result.stdout, result.stderr
    report = json.loads(result.stdout)
    assert result.returncode == (0 if report["ok"] else 1)
    return {check["check"]: (check["state"], check["detail"]) for check in report["checks"]}


def get_check_states(report):
    return {check: state for check, (state, _) in report.items()}


def snapshot_files(directory):
    return {path: (path.stat().st_ctime_ns, path.stat().st_mode) for path in directory.rglob("*")}


def list_lab_container_ids(lab):
    return {
        container.id
        for container in lab.docker.containers.list(True, filters={"network": lab.name})
    }


@pytest.mark.slow
def test_fake_ip_addresses_connect_and_produce_warning(lab, box):
    assert probes.run_curl(box, "-4 https://allowed.test").stdout.endswith(
        f" {lab.get_ipv4('shared')}\n"
    )
    result = box.run_cli("doctor")
    assert result.returncode == 0, result.stdout + result.stderr
    rows = {line.split()[1]: line for line in result.stdout.splitlines()[1:]}
    assert {check for check, row in rows.items() if not row.startswith("ok")} == {"DNS"}
    assert f"allowed.test is {lab.get_ipv4('shared')}, in 198.18.0.0/15" in rows["DNS"]
    assert "fake-ip" in rows["DNS"]
    assert "agents' fetch tools reject" in rows["DNS"]
    assert "serves this box" in rows["Port"]


def test_doctor_reports_fix_for_each_failure_and_changes_nothing(lab, create_box, tmp_path):
    (tmp_path / "file").touch()
    tmp_path.chmod(0o555)
    box = create_box({"PROJECT_DIR": str(tmp_path), "CLIDE_EXTRA_CA": None}, {"cap_add": []})
    override = box.directory / "compose.override.yaml"
    capability_override = "cap_add: !override [SETUID, SETGID]"
    override.write_text(override.read_text().replace("cap_add: []", capability_override))
    before = snapshot_files(box.directory), snapshot_files(tmp_path), list_lab_container_ids(lab)
    with socket.create_server(("127.0.0.1", box.port)):
        report = run_doctor(box)
    for check, fix in (
        ("Port", "another TTYD_PORT"),
        ("Kernel", "--cap-add NET_ADMIN"),
        ("Workspace", "setfacl"),
        ("CA", "set CLIDE_EXTRA_CA to that file"),
    ):
        assert report[check][0] == "FAIL", report
        assert fix in report[check][1]
    assert (
        snapshot_files(box.directory),
        snapshot_files(tmp_path),
        list_lab_container_ids(lab),
    ) == before
    assert box.run_compose("ps", "--all", "--quiet").stdout == ""


@pytest.mark.slow
def test_healthy_machine_passes_without_running_box(lab, create_box):
    providers = "!api.anthropic.com !generativelanguage.googleapis.com !github.com !api.openai.com"
    hosts = "first.lab.test second.lab.test third.lab.test fourth.lab.test"
    for name in hosts.split():
        lab.set_dns_record(name, lab.get_ipv6("shared"))
    box = create_box({"CLIDE_ALLOWED_HOSTS": f"{hosts} {providers}"})
    checks = ("Engine", "Compose", "Settings", "Port", "Kernel", "Workspace", "DNS", "CA")
    assert get_check_states(run_doctor(box)) == dict.fromkeys(checks, "ok")
    assert not box.workspace.exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env", "web", "check", "fix"),
    [
        ({"CLIDE_EXTRA_CA": "compose.yaml"}, {}, "CA", "contains no PEM certificate"),
        ({"CLIDE_ALLOWED_HOSTS": "*.com"}, {}, "Settings", "CLIDE_ALLOWED_HOSTS"),
        ({"PROJECT_DIR": "./missing"}, {}, "Workspace", "Create it"),
        ({}, {"image": "clide:never-built"}, "Image", "Run `clide up`"),
    ],
)
def test_configuration_error_is_reported(create_box, env, web, check, fix):
    state, detail = run_doctor(create_box(env, web))[check]
    assert state == "FAIL"
    assert fix in detail


def test_unreachable_engine_is_reported(create_box, tmp_path):
    box = create_box()
    environment = box.cli_environment | {"DOCKER_HOST": f"unix://{tmp_path}/absent.sock"}
    report = run_doctor(box, env=environment)
    assert get_check_states(report) == {"Engine": "FAIL", "Compose": "ok"}
    assert "Start Docker" in report["Engine"][1]


def test_missing_docker_is_reported(create_box):
    box = create_box()
    report = run_doctor(box, env=box.cli_environment | {"PATH": os.devnull})
    assert "Install Docker Engine" in report["Engine"][1]
