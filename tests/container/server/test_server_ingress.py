"""The ingress configurations of DEPLOY.md."""

import socket
import ssl
from contextlib import suppress

import httpx
import pytest

from clide.host.verify.lab import remove_container
from clide.host.verify.waiting import wait_until
from tests.lab import server, terminal
from tests.lab.server import HOSTNAME, require_cli_output

pytestmark = pytest.mark.slow


def get_peer_certificate(box, ssl_context):
    with (
        suppress(OSError),
        socket.create_connection((HOSTNAME, box.port), timeout=5) as tcp_socket,
        ssl_context.wrap_socket(tcp_socket, server_hostname=HOSTNAME) as tls_socket,
    ):
        return tls_socket.getpeercert()
    return None


def test_acme_certificate_is_issued_persisted_and_served(lab, create_box):
    pebble, address = server.Pebble(lab), str(lab.subnet[100])
    ssl_context = ssl.create_default_context(cadata=pebble.root)
    lab.set_dns_record(HOSTNAME, address)
    acme = {"CADDY_ACME_DIRECTORY": server.ACME_DIRECTORY_URL, "CADDY_ACME_CA": "acme.pem"}
    box = create_box(server.OVERLAY_SETTINGS | acme | {"CADDY_TLS": "operator@lab.test"})
    server.publish_port(
        box, extra_yaml=f"networks: {{edge: {{}}, box: {{ipv4_address: {address}}}}}"
    )
    (box.directory / "acme.pem").touch(0o600)
    (box.directory / "acme.pem").write_bytes((lab.directory / "ca.pem").read_bytes())
    arrived = lab.record_arrivals()
    require_cli_output(box, "up")
    certificate = wait_until(lambda: get_peer_certificate(box, ssl_context), timeout_seconds=30)
    assert "set VALID by completed challenge" in pebble.container.logs().decode()
    assert {query["name"] for query in arrived("question")} == {HOSTNAME, "acme.lab.test"}
    redirect = pebble.container.exec_run(f"curl -si -H 'Host: {HOSTNAME}' http://{address}:7680/")
    assert f"Location: https://{HOSTNAME}/\r" in redirect.output.decode()

    remove_container(pebble.container)
    require_cli_output(box, "down")
    require_cli_output(box, "up")
    assert wait_until(lambda: get_peer_certificate(box, ssl_context)) == certificate
    with terminal.open_terminal(box.url, terminal.log_in(box, ssl_context), ssl_context) as shell:
        assert shell.run("id -u") == "1000"


def test_documented_nginx_configuration_serves_terminal(lab, create_box):
    files = "compose.yaml:compose.override.yaml:compose.lab.yaml"
    proxy_settings = {"CLIDE_TRUSTED_HOSTS": HOSTNAME, "CLIDE_TRUSTED_PROXIES": "127.0.0.1"}
    box = server.publish_port(create_box(proxy_settings | {"COMPOSE_FILE": files}), port=443).up()
    site = server.read_manual_block("nginx", "proxy_pass").replace("box.example.com", HOSTNAME)
    (box.directory / "nginx.conf").write_text(f"daemon off; events {{}} http {{ {site} }}")
    # Shares Caddy's network namespace, so that 127.0.0.1:7681 is Caddy, as on a host.
    nginx = lab.start_container(
        "clide-lab",
        ["nginx", "-c", "/nginx.conf"],
        network=f"container:{box.get_container('caddy').id}",
        volumes=[
            f"{box.directory}/nginx.conf:/nginx.conf:ro",
            f"{lab.directory}/site.pem:/etc/ssl/box.pem:ro",
            f"{lab.directory}/site.key:/etc/ssl/box.key:ro",
        ],
    )
    url, ssl_context = (
        f"https://{HOSTNAME}:{box.port}/",
        ssl.create_default_context(cafile=lab.directory / "ca.pem"),
    )
    wait_until(lambda: get_peer_certificate(box, ssl_context))
    assert httpx.get(url, verify=ssl_context).status_code == 401
    forged = {"X-Forwarded-For": lab.get_ipv4("spare")}
    page = httpx.get(url, verify=ssl_context, auth=(box.user, box.password), headers=forged)
    assert "Secure" in page.headers["Set-Cookie"]
    assert "Strict-Transport-Security" in page.headers
    (login,) = wait_until(lambda: box.read_audit_events(event="login", user=box.user))
    assert login["client"] not in ("127.0.0.1", lab.get_ipv4("spare"))
    cookie = {"Cookie": page.headers["Set-Cookie"].partition(";")[0]}
    with terminal.open_terminal(url, cookie, ssl_context) as shell:
        assert shell.run("id -u") == "1000"
    remove_container(nginx)
