"""Each test gets a shell of its own in the HTTPS box, and its terminals are closed afterwards."""

import pytest

from tests.browser.terminal.window import DESKTOP, PHONE, TerminalWindow, call_api
from tests.lab import terminal


@pytest.fixture
def open_window(browser, https_box):
    contexts = []

    def open_page(*, login=None, add_tab=True, before_load=None, url=None, **device):
        user, password = login or (https_box.user, https_box.password)
        context = browser.new_context(
            http_credentials={"username": user, "password": password},
            ignore_https_errors=True,
            permissions=["clipboard-read", "clipboard-write", "notifications"],
            **DESKTOP | device,
        )
        contexts.append(context)
        window = TerminalWindow(context.new_page(), https_box)
        if before_load:
            before_load(window.page)
        window.page.goto(url or https_box.url)
        if add_tab:
            window.add_tab()
        return window

    yield open_page
    for context in contexts:
        context.close()
    session = terminal.log_in(https_box)
    for terminal_info in call_api(https_box, session, "GET", "api/terminals").json()["terminals"]:
        if terminal_info["id"] != "main":
            call_api(https_box, session, "DELETE", f"api/terminals/{terminal_info['id']}")


@pytest.fixture
def watcher_login(https_box, request):
    role, password = getattr(request, "param", "viewer"), "the watcher's own password"
    result = https_box.run_cli("user", "add", "watcher", "--role", role, input=f"{password}\n")
    assert result.returncode == 0, result.stderr
    yield "watcher", password
    https_box.run_cli("user", "remove", "watcher")


@pytest.fixture
def window(open_window):
    return open_window()


@pytest.fixture
def phone_window(open_window):
    return open_window(**PHONE)
