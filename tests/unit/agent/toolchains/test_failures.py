"""Each failure of the real installer becomes one line with its cause."""

import socket

import pytest

from clide.agent.toolchains import conda, store
from clide.util.errors import NotFoundError, ServiceUnavailableError
from tests.lab.conda_channel import CondaChannel


@pytest.fixture
def use_channel(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "get_home_directory", lambda: tmp_path / "home")
    conda._get_gateway.cache_clear()
    return lambda url: monkeypatch.setattr(conda, "get_channel_url", lambda: url)


def test_unreachable_channel(use_channel):
    with socket.socket() as unlistening_socket:
        unlistening_socket.bind(("127.0.0.1", 0))
        use_channel(f"http://127.0.0.1:{unlistening_socket.getsockname()[1]}/conda-forge")
        with pytest.raises(ServiceUnavailableError) as error:
            conda.list_versions("go")
    assert str(error.value) == (
        "Cannot install go from 127.0.0.1: Connection refused (os error 111)."
        " Check the host's network, then run this again."
    )


def test_missing_dependency(use_channel, tmp_path):
    channel = CondaChannel(tmp_path / "channel")
    channel.add_program("go", "1", depends=["absent-library"])
    use_channel(channel.directory.as_uri())
    with pytest.raises(NotFoundError, match=r"^Cannot install go: .*absent-library.*version\.$"):
        conda.install_environment("go", ["go"])
    assert store.list_environments() == []
