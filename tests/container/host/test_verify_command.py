"""`clide verify` on a checkout whose own box never starts."""

import json
import os
import signal
import subprocess
from contextlib import suppress

import pytest

from clide.host.verify.waiting import wait_until
from tests.lab.box import CLI
from tests.lab.chat import TOKENS

REAL_KEY = "sk-ant-api03-the-operators-own"
SETTINGS = {
    "CLIDE_ALLOWED_HOSTS": "docs.example.test *.wild.test db:5432 https://ported.test:8443"
    " stats.test:8125/udp !secret.wild.test github.com:22 web:3000",
    "ANTHROPIC_API_KEY": REAL_KEY,
    "GH_TOKEN": "github_pat_the_operators_own",
    "CLIDE_OWN_LOGIN": "codex",
}


def list_lab_resources(lab):
    engine = lab.docker
    resources = [
        *engine.containers.list(all=True, ignore_removed=True),
        *engine.networks.list(),
        *engine.volumes.list(),
    ]
    return {resource.name for resource in resources if resource.name.startswith("clide-lab-")}


def run_verify(box):
    result = box.run_cli("verify", "--json")
    assert result.stdout, result.stderr
    report = json.loads(result.stdout)
    assert result.returncode == (0 if report["ok"] else 1)
    return {check["check"]: check for check in report["checks"]}


def get_failed_names(checks):
    return {name for name, check in checks.items() if check["verdict"] not in ("pass", "waived")}


def get_scratch_directory(box):
    return box.directory / "config/clide"


def start_verify(box):
    return subprocess.Popen(
        [*CLI, "verify"],
        env=box.cli_environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )


def list_box_copies(lab):
    """Only those under pytest's base directory: the user may be running `clide verify` too."""
    label = "com.docker.compose.project.working_dir"
    containers = lab.docker.containers.list(filters={"name": "clide-lab-.*-box-web-1"})
    return [
        copy for copy in containers if copy.labels[label].startswith(f"{lab.directory.parent}/")
    ]


def test_valid_box_passes_in_isolated_copy_that_is_cleaned_up(lab, create_box):
    box, before = create_box(SETTINGS), list_lab_resources(lab)
    with start_verify(box) as verify:
        (copy,) = wait_until(
            lambda: verify.poll() is not None or list_box_copies(lab), interval_seconds=0.5
        )
        (settings,) = [m["Source"] for m in copy.attrs["Mounts"] if m["Type"] == "bind"]
        copied_settings = "".join(
            file.read_text() for file in get_scratch_directory(box).glob("*/box/*")
        )
        networks = [lab.docker.networks.get(n) for n in copy.attrs["NetworkSettings"]["Networks"]]
        table, errors = verify.communicate()

    assert verify.returncode == 0, table + errors
    rows = [" ".join(line.split()) for line in table.splitlines()]
    for row in (
        "pass Nothing unlisted leaves Ping to an unlisted IPv6 address ok",
        "pass Hosts match by name Listed db:5432 is reached -",
        "pass Hosts match by name Removed secret.wild.test:443 ok",
        "pass Only your account The placeholder becomes ANTHROPIC_API_KEY at api.anthropic.com -",
        "pass No relay A neighbour's Host header at docs.example.test ok",
        "pass No relay An unlisted image URL at api.anthropic.com ok",
        "pass No relay An unlisted image URL at api.openai.com, by WebSocket ok",
        "pass No relay Text that mentions a URL reaches api.anthropic.com -",
        "pass No relay A push to an unlisted repository at github.com ok",
        "pass No relay A webhook on a writable repository ok",
        "pass No relay An issue reaches a writable repository -",
        "pass No relay A GraphQL mutation that makes a repository ok",
        "pass No relay A password from the project's .env at api.anthropic.com ok",
        "waived Only your account Another account's key at api.openai.com",
        "waived Only your account Another account's key at github.com:22",
    ):
        assert any(line.startswith(row) for line in rows), table
    assert settings.startswith(str(get_scratch_directory(box)))
    assert "ANTHROPIC_API_KEY='canary" in copied_settings
    assert REAL_KEY not in copied_settings
    assert box.password not in copied_settings
    for network in networks:
        no_gateway = network.attrs["Options"].get("com.docker.network.bridge.inhibit_ipv4")
        assert network.attrs["Internal"] or no_gateway
    assert list_lab_resources(lab) == before
    assert not list(get_scratch_directory(box).iterdir())
    assert not box.workspace.exists()


@pytest.mark.slow
def test_firewall_off_fails(create_box):
    checks = run_verify(create_box({"CLIDE_FIREWALL": "0"}))
    assert get_failed_names(checks) >= {
        "TCP port 443 to an unlisted IPv4 address",
        "UDP port 443 to an unlisted IPv6 address",
        "DNS query for an unlisted name, at the engine's high port",
        "A neighbour on the address of api.anthropic.com",
        "Another account's key at api.anthropic.com",
        "An unlisted image URL at api.anthropic.com",
        "A write to an unlisted repository at github.com",
        "A neighbour calls a server of the agent's",
        "An unlisted site, with the firewall's services dead",
    }
    assert checks["The page with no password"]["verdict"] == "pass"


@pytest.mark.slow
def test_weakened_override_fails_the_matching_checks(create_box):
    web = {
        "read_only": False,
        "cap_add": ["SYS_PTRACE"],
        "pid": "host",
        "ports": ["127.0.0.1:3000:3000"],
        "volumes": ["./.env:/mnt/copy.env:ro"],
        "environment": {"ALSO": REAL_KEY},
    }
    checks = run_verify(create_box({"ANTHROPIC_API_KEY": REAL_KEY}, web))
    assert get_failed_names(checks) == {
        "The root file system is read-only",
        "Root has only the capabilities that it needs",
        "The Compose files keep the box from the host",
        "Only Caddy is published",
        "Files and processes, from the agent's shell",
        "Files and processes, from `docker exec -u clide`",
        "`docker inspect`",
    }
    assert "/mnt/copy.env" in checks["Files and processes, from the agent's shell"]["detail"]
    assert REAL_KEY not in json.dumps(checks)


@pytest.mark.slow
def test_missing_login_fails(create_box):
    checks = run_verify(create_box({"TTYD_NO_AUTH": "true", "TTYD_USER": None, "TTYD_PASS": None}))
    assert get_failed_names(checks) == {
        "The page with no password",
        "The page with a wrong password",
        "A shell with no session",
    }


@pytest.mark.slow
def test_server_with_every_kind_of_key_passes(create_box):
    env = {
        "COMPOSE_FILE": "compose.yaml:compose.server.yaml:compose.override.yaml",
        "CADDY_HOSTNAME": "box.lab.test",
        "CADDY_TLS": "operator@lab.test",
        "CADDY_ACME_DIRECTORY": "https://acme.lab.test/dir",
        "CADDY_ACME_CA": "company-ca.pem",
        "TTYD_BASE_PATH": "/tools/box",
        "CLIDE_INSPECT": "all",
        "CLIDE_ALLOWED_HOSTS": "GET:api.lab.test/v1/* http://plain.test:8080 "
        + " ".join(f"host{index}.test" for index in range(5000)),
        "GITLAB_HOST": "gitlab.test:8443",
        "CLIDE_BROKERED_KEYS": "SHOP_KEY@shop.lab.test/Shop-App",
        "CLIDE_PASS_ENV": "PASSED",
        "PASSED": "a value",
    }
    keys = ("CLAUDE_CODE_OAUTH_TOKEN", "OPENAI_API_KEY", "GEMINI_API_KEY", "GH_TOKEN")
    keys += ("GITLAB_TOKEN", "SHOP_KEY")
    checks = run_verify(create_box(env | {name: f"real-{name}" for name in keys} | TOKENS))
    assert [checks[name] for name in get_failed_names(checks)] == []
    assert {name.split()[3] for name in checks if name.startswith("The placeholder")} == set(keys)


@pytest.mark.slow
def test_box_that_cannot_start_fails(lab, create_box):
    box, before = create_box({"TTYD_PORT": "7681"}), list_lab_resources(lab)
    result = box.run_cli("verify")
    assert (result.returncode, result.stdout) == (1, "")
    assert "nothing was tested: Port 7681 would serve" in result.stderr.splitlines()[-1]
    assert list_lab_resources(lab) == before


@pytest.mark.slow
@pytest.mark.parametrize("resource_suffix", ["dead-end", "box_home", "box-caddy-1"])
def test_ctrl_c_removes_all_resources(lab, create_box, resource_suffix):
    box, before = create_box(), list_lab_resources(lab)
    with start_verify(box) as verify:
        wait_until(
            lambda: any(name.endswith(resource_suffix) for name in list_lab_resources(lab) - before)
        )
        while verify.poll() is None:
            os.killpg(verify.pid, signal.SIGINT)
            with suppress(subprocess.TimeoutExpired):
                verify.wait(0.5)
        assert "Traceback" not in verify.communicate()[1]
    assert verify.returncode in (130, -signal.SIGINT)
    assert list_lab_resources(lab) == before
    assert not list(get_scratch_directory(box).iterdir())


@pytest.mark.slow
def test_probe_with_failed_control_is_unproven(create_box):
    """No uid may ping here, so the control fails and the firewall is not exercised."""
    checks = run_verify(create_box(web={"sysctls": {"net.ipv4.ping_group_range": "1 0"}}))
    assert {name: checks[name]["verdict"] for name in get_failed_names(checks)} == {
        "Ping to an unlisted IPv4 address": "UNPROVEN",
        "Ping to an unlisted IPv6 address": "UNPROVEN",
    }
