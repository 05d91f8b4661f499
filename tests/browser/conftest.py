from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any

import pytest
from playwright.sync_api import Browser, Page, expect, sync_playwright

from tests.browser import chromium
from tests.browser.terminal_page import TIMEOUT_MS, TerminalPage


@pytest.fixture(scope="package")
def browser(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Browser]:
    """Not session-scoped: while Playwright runs, no other test can start an event loop."""
    launcher_path = chromium.write_launcher_script(tmp_path_factory.mktemp("browser"))
    expect.set_options(timeout=TIMEOUT_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=launcher_path)


@pytest.fixture
def new_page(browser: Browser) -> Iterator[Callable[[str, str], Page]]:
    """Return a factory for a page in a new context, which logs in as `user` with `password`."""
    with ExitStack() as stack:

        def open_page(user: str, password: str) -> Page:
            context = browser.new_context(
                http_credentials={"username": user, "password": password},
                ignore_https_errors=True,  # Caddy's internal CA is in no trust store.
                permissions=["clipboard-read", "clipboard-write"],
            )
            return stack.enter_context(context).new_page()

        yield open_page


@pytest.fixture
def open_terminal_page(new_page: Callable[[str, str], Page]) -> Callable[[Any], TerminalPage]:
    def open_logged_in_page(box: Any) -> TerminalPage:
        terminal_page = TerminalPage(new_page(box.user, box.password))
        terminal_page.page.goto(box.url)
        terminal_page.wait_until_attached()
        return terminal_page

    return open_logged_in_page


@pytest.fixture
def terminal_page(open_terminal_page: Callable[[Any], TerminalPage], box: Any) -> TerminalPage:
    return open_terminal_page(box)
