import socket

import pytest

from tests.lab.server import HOSTNAME


@pytest.fixture(autouse=True)
def _loopback_server_hostname(monkeypatch):
    original_getaddrinfo = socket.getaddrinfo

    def resolve_host(host, *rest, **options):
        return original_getaddrinfo("127.0.0.1" if host == HOSTNAME else host, *rest, **options)

    monkeypatch.setattr(socket, "getaddrinfo", resolve_host)
