import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest
from websockets.sync.server import ServerConnection

from clide.lib.portal_config import Login, PortalConfig
from tests.unit.services.portal.harness import LOGIN, FakeTtyd, Portal, echo_messages


@pytest.fixture
def directory() -> Iterator[Path]:
    """A shorter path than tmp_path: a socket path is limited to about 100 bytes."""
    with tempfile.TemporaryDirectory() as name:
        yield Path(name)


@pytest.fixture
def cleanup(directory: Path) -> Iterator[ExitStack]:
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def start_portal(directory: Path, cleanup: ExitStack) -> Callable[..., Portal]:
    page_directory = directory / "page"
    page_directory.mkdir()
    (page_directory / "index.html").write_text("the page")
    (page_directory / "main.js").write_text("the script")
    directories = {
        name: str(directory / name) for name in ("state", "scratch", "access", "uploads")
    }
    for path in directories.values():
        os.mkdir(path)
    config = PortalConfig(
        Login.from_password(*LOGIN),
        "",
        (),
        str(directory / "ttyd.sock"),
        os.getuid(),
        changed_login=str(directory / "login.json"),
        session_seconds=43200,
        **directories,
    )

    def create_portal(**changes: Any) -> Portal:
        return cleanup.enter_context(
            closing(Portal(replace(config, **changes), page_directory, directory))
        )

    return create_portal


@pytest.fixture
def portal(start_portal: Callable[..., Portal]) -> Portal:
    return start_portal()


@pytest.fixture
def start_ttyd(directory: Path, cleanup: ExitStack) -> Callable[..., FakeTtyd]:
    def create_ttyd(handler: Callable[[ServerConnection], None] = echo_messages) -> FakeTtyd:
        return cleanup.enter_context(closing(FakeTtyd(directory / "ttyd.sock", handler)))

    return create_ttyd
