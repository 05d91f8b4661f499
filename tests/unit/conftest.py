import os
import shlex
import shutil
from collections.abc import Callable
from pathlib import Path

import pytest

from clide.host.verify.box import ENVIRONMENT
from tests.isolation import list_shipped_compose_files


@pytest.fixture(scope="session")
def docker_stub_directory(tmp_path_factory) -> Path:
    """Holds a `docker` whose `ps` lists nothing. Other subcommands run the real client."""
    stub = tmp_path_factory.mktemp("docker-stub") / "docker"
    client = shlex.quote(shutil.which("docker") or "false")
    stub.write_text(f'#!/bin/sh\n[ "$1" = ps ] || exec {client} "$@"\n')
    stub.chmod(0o755)
    return stub.parent


# Not session-scoped, since the container tests may run in the same process.
@pytest.fixture(scope="module", autouse=True)
def _unreachable_engine(docker_stub_directory):
    """Point every engine client at a socket that does not exist."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        for environment in (os.environ, ENVIRONMENT):
            path = f"{docker_stub_directory}{os.pathsep}{environment['PATH']}"
            monkeypatch.setitem(environment, "PATH", path)
            monkeypatch.delitem(environment, "DOCKER_CONTEXT", raising=False)
            for name in ("DOCKER_HOST", "CONTAINER_HOST"):
                monkeypatch.setitem(environment, name, f"unix://{docker_stub_directory}/absent")
        yield


@pytest.fixture
def open_checkout(tmp_path, monkeypatch, pytestconfig) -> Path:
    """A working directory with the shipped Compose files, and a temporary XDG_CONFIG_HOME."""
    directory = tmp_path.resolve() / "clide"
    directory.mkdir()
    for file in [pytestconfig.rootpath / ".env.example", *list_shipped_compose_files()]:
        shutil.copy(file, directory)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(directory.parent / "config"))
    monkeypatch.chdir(directory)
    return directory


@pytest.fixture
def install_fake_command(tmp_path, monkeypatch) -> Callable[[str, str], Path]:
    """Return a function that puts a shell script first on PATH, and returns its argument log."""
    directory = tmp_path / "bin"
    directory.mkdir()
    monkeypatch.setenv("PATH", f"{directory}{os.pathsep}{os.environ['PATH']}")

    def install_command(name: str, body: str) -> Path:
        calls = tmp_path / f"{name}.calls"
        calls.touch()
        (directory / name).write_text(f'#!/bin/sh\necho "$*" >> "{calls}"\n{body}\n')
        (directory / name).chmod(0o755)
        return calls

    return install_command
