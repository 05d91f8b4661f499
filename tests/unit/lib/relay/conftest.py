import secrets

import pytest

from tests.lab.relay_server import RelayServer


@pytest.fixture(scope="package")
def relay(tmp_path_factory):
    with RelayServer(tmp_path_factory.mktemp("relay")) as server:
        server.create_token("first")
        yield server


@pytest.fixture
def name():
    """A unique name for a test's channel and token."""
    return "n" + secrets.token_hex(4)


@pytest.fixture
def token(relay, name):
    return relay.create_token(name, read=[f"{name}*"], write=[f"{name}*"], clear=[f"{name}*"])


@pytest.fixture
def rest(relay, token):
    with relay.create_rest_client(token) as client:
        yield client
