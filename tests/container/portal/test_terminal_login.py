"""The terminal requires a login (invariant 7), through Caddy and from a neighboring container."""

import ssl

import httpx
import pytest
from websockets.exceptions import InvalidStatus

from clide.host.verify.waiting import wait_until
from tests.lab import terminal


def test_page_requires_password(box):
    assert httpx.get(box.url).status_code == 401
    assert httpx.get(box.url, auth=(box.user, "not the password")).status_code == 401
    assert httpx.get(box.url, auth=(box.user, box.password)).status_code == 200
    wait_until(lambda: 'login allowed as "operator"' in box.read_logs())
    assert "login refused from" in box.read_logs()
    assert "not the password" not in box.read_logs()


def test_session_cookie_is_sufficient_for_shell(box):
    """Safari sends no Authorization header with a WebSocket."""
    with terminal.open_terminal(box.url, terminal.log_in(box)) as shell:
        assert shell.run("id -u") == "1000"


@pytest.mark.parametrize(
    "headers",
    [{"Cookie": ""}, {"Cookie": "clide-{port}=guessed"}, {"Origin": "http://127.0.0.1:3000"}],
    ids=["no session", "made-up session", "foreign origin"],
)
def test_shell_is_denied_without_valid_session_and_origin(box, headers):
    session = terminal.log_in(box)
    assert session["Cookie"].startswith(f"clide-{box.port}=")
    header_overrides = {name: value.format(port=box.port) for name, value in headers.items()}
    connection_context = terminal.open_terminal(box.url, session | header_overrides)
    with pytest.raises(InvalidStatus, match="403"), connection_context:
        pass


def test_page_is_denied_for_untrusted_host_header(box):
    response = httpx.get(box.url, auth=(box.user, box.password), headers={"Host": "rebound.test"})
    assert response.status_code == 403
    assert "CLIDE_TRUSTED_HOSTS" in response.text


def test_only_caddy_is_published_and_only_on_loopback(lab, box):
    assert box.container.ports == {}
    caddy = lab.docker.containers.get(f"{box.name}-caddy-1")
    assert caddy.ports == {"7681/tcp": [{"HostIp": "127.0.0.1", "HostPort": str(box.port)}]}


def test_server_overlay_replaces_the_published_port(create_box):
    box = create_box({"CADDY_HOSTNAME": "box.lab.test"})
    services = box.get_compose_config("compose.server.yaml")["services"]
    assert "ports" not in services["web"]
    assert [port["published"] for port in services["caddy"]["ports"]] == ["80", "443"]


def test_neighbor_container_reaches_no_port_of_box(lab, box, open_box):
    """This includes a server that the agent runs, which would also be an egress channel."""
    server_command = "timeout 20 python -m http.server -b :: 3000 >/dev/null 2>&1 &"

    def list_reachable_ports(target):
        target.run_as_agent(server_command)
        wait_until(lambda: target.host.socket("tcp://3000").is_listening)
        return [
            (address, port)
            for address in target.addresses
            for port in (3000, 7681, 61053, 61080, 61443)
            if lab.host.exec_run(["bash", "-c", f"</dev/tcp/{address}/{port}"]).exit_code == 0
        ]

    assert list_reachable_ports(box) == []
    assert list_reachable_ports(open_box) == [(address, 3000) for address in open_box.addresses]
    box.run_as_agent("pkill -f http.server")


def test_agent_cannot_reach_the_portal(box):
    connect = "curl -sS --unix-socket /var/lib/clide-portal/portal.sock http://localhost/healthz"
    assert box.run_as_agent(connect).failed
    assert box.run_as_root(connect).stdout.strip() == "ok"


@pytest.mark.slow
def test_failed_logins_lock_out_only_that_client(lab, start_box):
    box = start_box()
    lab.network.connect(f"{box.name}-caddy-1")
    caddy = lab.docker.containers.get(f"{box.name}-caddy-1")
    address = caddy.attrs["NetworkSettings"]["Networks"][lab.name]["IPAddress"]

    def log_in_from_neighbor(password, index):
        command = ["curl", "-so", "/dev/null", "-w", "%{http_code}", f"http://{address}:7681/"]
        forged = ["-H", f"X-Forwarded-For: 198.18.0.{index}"]
        return lab.host.exec_run([*command, *forged, "-u", f"{box.user}:{password}"]).output

    assert {log_in_from_neighbor(f"guess-{n}", n) for n in range(10)} == {b"401"}
    assert log_in_from_neighbor(box.password, 99) == b"429"
    assert httpx.get(box.url, auth=(box.user, box.password)).status_code == 200


@pytest.mark.parametrize(
    "hostname", [pytest.param("localhost", marks=pytest.mark.slow), "127.0.0.1"]
)
@pytest.mark.slow
def test_https_root_certificate_survives_recreation(start_box, hostname):
    box = start_box({"CADDY_HOSTNAME": hostname, "TTYD_BASE_PATH": "/a/b"})
    root = box.directory / "caddy-root.crt"

    def export_root_certificate():
        source = "caddy:/data/caddy/pki/authorities/local/root.crt"
        wait_until(lambda: box.run_compose("cp", source, root.name, check=False).returncode == 0)
        return root.read_text()

    initial_certificate = export_root_certificate()
    box.run_compose("down")
    box.up()
    assert export_root_certificate() == initial_certificate
    ssl_context = ssl.create_default_context(cafile=root)
    with terminal.open_terminal(box.url, terminal.log_in(box, ssl_context), ssl_context) as shell:
        assert shell.run("pwd") == "/workspace"


@pytest.mark.slow
def test_no_auth_setting_disables_login_and_logs_warning(start_box):
    box = start_box({"TTYD_NO_AUTH": "true", "TTYD_USER": None, "TTYD_PASS": None})
    with terminal.open_terminal(box.url, {}) as shell:
        assert shell.run("id -u") == "1000"
    assert "The terminal has no login" in box.read_logs()
