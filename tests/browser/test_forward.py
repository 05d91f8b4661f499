"""`clide forward` exposes a dev server in the box on an origin isolated from the portal."""

import json
import socket
import subprocess
from contextlib import contextmanager
from urllib.parse import urlsplit

import httpx
import pytest

from clide.host.verify.waiting import wait_until
from clide.runtime import paths
from tests.lab.box import CLI

# Responds with the request's cookies, sets the cookie in /set/COOKIE, and echoes on a WebSocket.
DEV_SERVER_SCRIPT = """
import sys, threading
from urllib.parse import unquote
from websockets.sync.server import serve

def handle_http(connection, request):
    if "Upgrade" not in request.headers:
        response = connection.respond(200, f"cookies: {request.headers.get('Cookie', 'none')}")
        if request.path.startswith("/set/"):
            response.headers["Set-Cookie"] = unquote(request.path[5:])
        return response

def echo_messages(connection):
    for message in connection:
        connection.send(message)

server = serve(echo_messages, sys.argv[1], 0,
               process_request=handle_http, max_size=None, compression=None)
threading.Thread(target=server.serve_forever, daemon=True).start()
print(server.socket.getsockname()[1], flush=True)
sys.stdin.read()
"""
ECHO_SCRIPT = """size => new Promise((resolve, reject) => {
    const socket = new WebSocket(`ws://${location.host}/`)
    socket.onopen = () => socket.send("x".repeat(size))
    socket.onmessage = event => resolve(event.data.length)
    socket.onerror = reject
})"""


@contextmanager
def run_dev_server(box, address):
    code = DEV_SERVER_SCRIPT
    if ":" in address:
        code = code.replace("max_size", "family=10, max_size")
    command = ["docker", "exec", "-i", box.container.name, "clide-enter", paths.PYTHON, "-c", code]
    with subprocess.Popen(
        [*command, address], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as server:
        yield int(server.stdout.readline())


@contextmanager
def forward_port(box, port):
    command = [*CLI, "forward", str(port), "--host-port", "0", "--json"]
    with subprocess.Popen(command, env=box.cli_environment, stdout=subprocess.PIPE) as process:
        try:
            yield urlsplit(json.loads(process.stdout.readline())["url"])
        finally:
            process.terminate()


def get_response(url):
    return httpx.get(f"http://127.0.0.1:{url.port}/", headers={"Host": url.netloc}, trust_env=False)


def test_forwarded_dev_server_is_isolated_from_portal_cookies(box, new_page):
    page = new_page(box.user, box.password)
    for host in ("127.0.0.1", "localhost"):
        page.goto(f"http://{host}:{box.port}/")
    portal_cookies = page.context.cookies()
    assert len(portal_cookies) == 4
    rules = box.run_as_root("iptables -S INPUT").stdout

    with run_dev_server(box, "127.0.0.1") as port, forward_port(box, port) as url:
        for host in ("127.0.0.1", "localhost"):
            assert page.goto(f"http://{host}:{url.port}/a?b").text() == "cookies: none"
            assert page.url == f"{url.geturl()}a?b"
        assert page.evaluate(ECHO_SCRIPT, 3_000_000) == 3_000_000
        for domain in ("localhost", "127.0.0.1"):
            cookie = f"{portal_cookies[0]['name']}=injected; Path=/; Domain={domain}"
            page.goto(f"http://{domain}:{url.port}/set/{cookie}")
            page.evaluate("cookie => { document.cookie = cookie }", cookie)
        page.goto(f"{url.geturl()}set/own=1; Path=/")
        assert page.goto(url.geturl()).text() == "cookies: own=1"
        assert page.goto(f"http://{url.hostname}:{box.port}/").status == 403
        assert box.run_as_root("iptables -S INPUT").stdout == rules
    assert [c for c in page.context.cookies() if c["name"] != "own"] == portal_cookies
    assert not any(box.container.ports.values())


@pytest.mark.slow
def test_forward_reaches_ipv6_loopback_as_agent_and_reports_closed_port(box):
    with run_dev_server(box, "::1") as port, forward_port(box, port) as url:
        assert get_response(url).text == "cookies: none"
        request = f"GET / HTTP/1.1\r\nHost: {url.netloc}\r\nUpgrade: websocket\r\n"
        request += "Connection: Upgrade\r\nSec-WebSocket-Version: 13\r\n"
        with socket.create_connection(("127.0.0.1", url.port)) as connection:
            connection.sendall(f"{request}Sec-WebSocket-Key: {'A' * 22}==\r\n\r\n".encode())
            assert connection.recv(999).startswith(b"HTTP/1.1 101")
            assert set(
                box.run_as_root(
                    "ps -o uid= -p $(pgrep -d, -f 'clide-helpe[r] forward')"
                ).stdout.split()
            ) == {"1000"}
        wait_until(lambda: box.run_as_root("pgrep -f 'clide-helpe[r] forward'").failed)
    with forward_port(box, port) as url:
        assert f"Nothing in the box listens on port {port}" in get_response(url).text
