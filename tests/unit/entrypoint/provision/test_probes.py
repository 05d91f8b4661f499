import socket
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from clide.runtime import paths
from entrypoint.provision.services import PORTAL, TTYD


@pytest.fixture
def run_probes(tmp_path, monkeypatch):
    monkeypatch.setattr(paths, "PORTAL_SOCKET", tmp_path / "s")
    portal = socket.create_server(str(paths.PORTAL_SOCKET), family=socket.AF_UNIX)

    def respond_once(response):
        probes = [pool.submit(service.probe, 4) for service in (PORTAL, TTYD)]
        with portal.accept()[0] as client:
            client.recv(1024)
            time.sleep(0.1)
            client.sendall(response)
        return ["stuck" if probe.exception() else probe.result() for probe in probes]

    with portal, ThreadPoolExecutor() as pool:
        yield respond_once


def test_portal_and_ttyd_probes_share_one_request_per_round(run_probes):
    assert run_probes(b"HTTP/1.1 200 OK\r\n") == [None, None]
    assert run_probes(b"HTTP/1.1 503 Service Unavailable\r\n") == [None, "stuck"]
    assert run_probes(b"") == ["stuck", "stuck"]
