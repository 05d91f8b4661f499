import contextlib
import functools
import os
import threading
import zipfile
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from image import find_registries

WHEEL = "pip-99-py3-none-any.whl"


@contextlib.contextmanager
def serve_directory(directory):
    handler = functools.partial(SimpleHTTPRequestHandler, directory=directory)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server.server_port
        server.shutdown()


@pytest.fixture
def index_origins(tmp_path, monkeypatch):
    """An index whose files are on a second host, configured as pip's only index."""
    (tmp_path / "files").mkdir()
    with zipfile.ZipFile(tmp_path / "files" / WHEEL, "w") as wheel:
        wheel.writestr("pip-99.dist-info/METADATA", "Metadata-Version: 2.1\nName: pip\nVersion: 99")
        wheel.writestr("pip-99.dist-info/WHEEL", "Wheel-Version: 1.0\nTag: py3-none-any")
    page = tmp_path / "index/simple/pip/index.html"
    page.parent.mkdir(parents=True)
    for name in [name for name in os.environ if name.startswith("PIP_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_DISABLE_PIP_VERSION_CHECK", "1")
    monkeypatch.setenv("no_proxy", "*")
    with serve_directory(tmp_path / "index") as index, serve_directory(tmp_path / "files") as files:
        page.write_text(f'<a href="http://localhost:{files}/{WHEEL}">{WHEEL}</a>')
        monkeypatch.setenv("PIP_INDEX_URL", f"http://me:secret@127.0.0.1:{index}/simple")
        yield [f"http://127.0.0.1:{index}", f"http://localhost:{files}"]


def test_python_origins_include_index_and_file_host(index_origins):
    indexes = find_registries.find_python_indexes()
    assert find_registries.find_python_origins(indexes) == index_origins


def test_npm_origin_comes_from_npm_config(install_fake_command):
    install_fake_command(
        "npm", """echo '{"registry": "https://npm.corp.example/repository/npm/"}'"""
    )
    assert find_registries.find_npm_url() == "https://npm.corp.example/repository/npm/"


@pytest.mark.parametrize(
    ("npm_url", "expected"),
    [
        ("https://public.example/", ["https://public.example", "https://yarn.example"]),
        ("https://corp.example/repository/npm/", ["https://corp.example/repository/npm"]),
    ],
)
def test_only_the_default_registry_shares_its_token_with_yarn(
    install_fake_command, monkeypatch, npm_url, expected
):
    monkeypatch.setenv("npm_config_registry", npm_url)
    install_fake_command("npm", "echo ${npm_config_registry:-https://public.example/}")
    assert find_registries.select_npm_token_urls(npm_url, ["https://yarn.example"]) == expected


def test_only_a_registry_with_its_own_path_shares_its_origin():
    urls = ["https://a.example/", "https://b.example/simple/", "https://c.example/api/npm/all"]
    assert find_registries.select_shared_origins(urls) == ["https://c.example"]


def test_conda_channel_comes_from_the_installed_packages(tmp_path, monkeypatch):
    for name in ("gh", "nodejs"):
        (tmp_path / f"{name}.json").write_text('{"channel": "https://c.example/conda-forge/"}')
    monkeypatch.setattr(find_registries, "CONDA_RECORD_DIRECTORY", tmp_path)
    assert find_registries.find_conda_channels() == ["https://c.example/conda-forge"]


def test_debian_sources_come_from_apt_and_keep_their_paths(tmp_path, monkeypatch):
    (tmp_path / "sources.list").write_text(
        "deb http://me:secret@apt.example/debian/ trixie main contrib\n"
        "deb https://apt.example:8443/security trixie-security main\n"
        "deb file:/srv/debs ./\n"
    )
    (tmp_path / "apt.conf").write_text(f'Dir::Etc "{tmp_path}";')
    monkeypatch.setenv("APT_CONFIG", str(tmp_path / "apt.conf"))
    assert find_registries.find_debian_sources() == [
        "http://apt.example/debian",
        "https://apt.example:8443/security",
    ]


def test_extract_origins_drops_credentials_paths_and_duplicates():
    urls = [
        "https://me:p@ss@Mirror.example:8443/simple?token=1",
        "https://mirror.example:8443/files/a.whl",
        "file:///opt/wheels",
        "http://[fd00::5]/simple",
    ]
    assert find_registries.extract_origins(urls) == [
        "https://mirror.example:8443",
        "http://[fd00::5]",
    ]
