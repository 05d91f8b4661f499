"""Runs the relay service as a subprocess, with file descriptors like the supervisor's."""

import asyncio
import os
import resource
import subprocess
import sys
import tempfile
from contextlib import AsyncExitStack, ExitStack, closing
from pathlib import Path

import httpx
import pytest

from clide.lib.relay.hosted_config import HostedConfig
from clide.runtime import inherited, paths
from clide.services.portal.panel import relay_client
from clide.util.config_json import encode_config
from entrypoint.provision import probes
from tests.paths import PROJECT
from tests.unit.services.portal.harness import AuditPipe, create_listener

pytestmark = pytest.mark.slow

PROXY, CLIENT = "198.51.100.1", "198.51.100.2"
_LAUNCH = """
import os, runpy, sys
for number, fd in enumerate([os.dup2(int(fd), 900 + int(fd)) for fd in sys.argv[2:]], 3):
    os.dup2(fd, number)
runpy.run_module("clide.services.relay", run_name="__main__")
"""


@pytest.fixture
def directory():
    with tempfile.TemporaryDirectory() as name:  # Socket paths have a length limit.
        yield Path(name)


@pytest.fixture
def start_relay(directory):
    with ExitStack() as stack:

        def start_process():
            config = HostedConfig(str(directory / "relay.db"), str(directory), "/a", [], [PROXY])
            (directory / "config").write_text(encode_config(config))
            audit = stack.enter_context(closing(AuditPipe()))
            sockets = [
                stack.enter_context(create_listener(directory / name))
                for name in ("caddy", "watch")
            ]
            inherited_fds = [*(listener.fileno() for listener in sockets), audit.write_fd]
            process = subprocess.Popen(
                [sys.executable, "-c", _LAUNCH, directory / "config", *map(str, inherited_fds)],
                cwd=PROJECT,
                env=os.environ | {inherited.NAMES_VARIABLE: "relay-caddy relay-watch audit-write"},
                pass_fds=inherited_fds,
                stdout=subprocess.PIPE,
                text=True,
            )
            stack.enter_context(process)
            stack.callback(process.kill)
            return process, audit

        yield start_process


def request_status(socket, path, method="GET", headers=None):
    with httpx.Client(transport=httpx.HTTPTransport(uds=str(socket)), timeout=30) as client:
        return client.request(method, f"http://localhost{path}", headers=headers).status_code


def test_only_watch_socket_is_unauthenticated_and_it_is_read_only(start_relay, directory):
    start_relay()
    assert request_status(directory / "watch", "/api/relay/channels") == 200
    assert request_status(directory / "watch", "/api/relay/channels/a/messages", "DELETE") == 405
    assert request_status(directory / "watch", "/a/mcp") == 404
    for path in ("/api/relay/channels", "/a/api/relay/channels"):
        assert request_status(directory / "caddy", path) == 401


def test_client_address_is_taken_only_from_trusted_proxy(start_relay, directory):
    _, audit = start_relay()
    for peer, client in ((PROXY, CLIENT), ("198.51.100.3", "198.51.100.3")):
        headers = {"X-Forwarded-For": peer, "X-Received-Forwarded-For": CLIENT}
        assert request_status(directory / "caddy", "/a/mcp", headers=headers) == 401
        assert [(e["event"], e["client"]) for e in audit.read_events()] == [("relay", client)]


def test_corrupt_database_logs_error_and_is_unmodified(start_relay, directory):
    (directory / "relay.db").write_text("not a database" * 99)
    (directory / "relay.db").chmod(0o600)
    process, _ = start_relay()
    assert process.stdout.readline().startswith(f"relay: error: Cannot use {directory}/relay.db")
    assert (directory / "relay.db").read_text() == "not a database" * 99


def test_probe_reports_failing_writes_until_one_succeeds(start_relay, directory, monkeypatch):
    process, _ = start_relay()
    monkeypatch.setattr(paths, "RELAY_WATCH_SOCKET", directory / "watch")
    assert request_status(directory / "watch", "/status") == 200
    assert probes.probe_relay(5) is None
    original_limits = resource.prlimit(process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (0, original_limits[1]))
    request_status(directory / "caddy", "/a/mcp")  # A rejection causes a database write.
    assert "cannot write" in probes.probe_relay(5)
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, original_limits)
    request_status(directory / "caddy", "/a/mcp", headers={"X-Forwarded-For": CLIENT})
    assert probes.probe_relay(5) is None


def test_subscribers_beyond_stream_limit_share_one_stream(start_relay, directory):
    process, _ = start_relay()
    assert request_status(directory / "watch", "/status") == 200

    async def subscribe_pages():
        pages = [asyncio.Event() for _ in range(40)]
        async with AsyncExitStack() as stack, asyncio.timeout(10):
            for page in pages:
                subscription = relay_client.subscribe_to_changes(directory / "watch", page)
                stream = await stack.enter_async_context(subscription)
            assert not stream.has_ended
            process.kill()
            while not stream.has_ended:
                pages[0].clear()
                await pages[0].wait()
            assert all(page.is_set() for page in pages)

    asyncio.run(subscribe_pages())
