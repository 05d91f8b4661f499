from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any

import pytest
from playwright.sync_api import Browser, expect

from tests.browser.panel.panel_page import API_KEY, DESKTOP, PanelPage
from tests.browser.terminal_page import TerminalPage


@pytest.fixture(scope="package")
def box(open_checkout: Any) -> Iterator[Any]:
    """An HTTPS box for this package only: dismissals persist, and requests are rate-limited."""
    env = {
        "CADDY_HOSTNAME": "127.0.0.1",
        "CADDY_TLS": "internal",
        "TTYD_BASE_PATH": "/tools/box",
        "CLIDE_ALLOWED_HOSTS": "allowed.test, GET:inspected.test/open/*",
        "ANTHROPIC_API_KEY": API_KEY,
    }
    with open_checkout(env) as new_box:
        yield new_box.up()


@pytest.fixture
def open_panel_page(browser: Browser, box: Any) -> Iterator[Callable[..., PanelPage]]:
    with ExitStack() as stack:

        def open_page(
            target_box: Any = box, login: tuple[str, str] | None = None, **device: Any
        ) -> PanelPage:
            user, password = login or (target_box.user, target_box.password)
            context = browser.new_context(
                http_credentials={"username": user, "password": password},
                ignore_https_errors=True,
                **DESKTOP | device,
            )
            panel_page = PanelPage(TerminalPage(stack.enter_context(context).new_page()))
            panel_page.page.goto(target_box.url)
            expect(panel_page.stream_status).to_have_text("Live")
            if not login:
                panel_page.terminal.wait_until_attached()
                stack.callback(panel_page.reset_state)
            return panel_page

        yield open_page


@pytest.fixture
def panel_page(open_panel_page: Callable[..., PanelPage]) -> PanelPage:
    return open_panel_page()
