"""Composer's download, from a directory with the layout of getcomposer.org/download."""

import hashlib

import pytest

from clide.agent.toolchains import store
from clide.agent.toolchains.languages import composer
from clide.agent.toolchains.model import Launch, Requirement
from clide.util.errors import ServiceUnavailableError, StorageError


@pytest.fixture
def publish_release(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "get_home_directory", lambda: tmp_path / "home")
    monkeypatch.setattr(composer, "_DOWNLOAD_URL", tmp_path.as_uri())

    def write_release(release, content):
        (tmp_path / release).mkdir()
        (tmp_path / release / "composer.phar").write_bytes(content)
        checksum_line = f"{hashlib.sha256(b'phar').hexdigest()}  composer.phar\n"
        (tmp_path / release / "composer.phar.sha256sum").write_text(checksum_line)

    return write_release


@pytest.mark.parametrize(
    ("spec", "release"),
    [
        ("*", "latest-stable"),
        ("2.8.*", "latest-2.x"),
        ("2.2.*", "latest-2.2.x"),
        ("2.7.1.*", "2.7.1"),
    ],
)
def test_spec_selects_the_release(publish_release, spec, release):
    publish_release(release, b"phar")
    composer.configure_launch(launch := Launch("composer", [], Requirement(spec)))
    with open(launch.argv[0], "rb") as file:
        assert file.read() == b"phar"


def test_wrong_checksum_installs_nothing(publish_release):
    publish_release("latest-stable", b"tampered")
    with pytest.raises(StorageError, match="does not match its SHA-256"):
        composer.configure_launch(Launch("composer", []))
    assert store.list_environments() == []


def test_failed_download_names_the_preset(publish_release):
    with pytest.raises(ServiceUnavailableError, match="clide allow @composer"):
        composer.configure_launch(Launch("composer", []))
