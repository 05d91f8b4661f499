from collections.abc import Callable
from typing import Any
from urllib.parse import urljoin

from playwright.sync_api import Page

from tests.browser.terminal_page import TerminalPage


def test_login_opens_agent_shell_in_workspace(terminal_page: TerminalPage, box: Any) -> None:
    terminal_page.page.keyboard.type("clear; id -u\n")
    terminal_page.wait_for_row("1000")
    assert terminal_page.run_command("echo from the browser | tee typed.txt") == "from the browser"
    assert (box.workspace / "typed.txt").read_text() == "from the browser\n"
    assert terminal_page.console_errors == []


def test_wrong_password_returns_401_without_cookie(
    new_page: Callable[[str, str], Page], box: Any
) -> None:
    page = new_page(box.user, box.password + "x")
    response = page.goto(box.url)
    assert response
    assert response.status == 401
    assert page.locator("#terminal-area").count() == 0
    assert page.context.cookies() == []


def test_https_with_base_path(
    open_terminal_page: Callable[[Any], TerminalPage], https_box: Any
) -> None:
    terminal_page = open_terminal_page(https_box)
    terminal_page.page.goto(urljoin(https_box.url, "/"))
    terminal_page.wait_until_attached()
    assert terminal_page.page.url == urljoin(https_box.url, "/tools/box/")
    assert terminal_page.run_command("id -u") == "1000"
    (cookie,) = (c for c in terminal_page.page.context.cookies() if "mark" not in c["name"])
    assert (cookie["secure"], cookie["httpOnly"], cookie["path"]) == (True, True, "/tools/box")
    assert terminal_page.console_errors == []
