"""Login, logout and typing in Firefox, which caches Basic credentials unlike Chromium."""

import secrets
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any
from urllib.parse import urljoin

import pytest
from marionette_driver.keys import Keys

from clide.host.verify.waiting import wait_until
from tests.browser.firefox import RejectingProxy, launch_firefox
from tests.browser.firefox_page import FirefoxPage


@pytest.fixture
def proxy() -> Iterator[RejectingProxy]:
    with closing(RejectingProxy()) as running_proxy:
        yield running_proxy


@pytest.fixture
def page(tmp_path: Path, proxy: RejectingProxy) -> Iterator[FirefoxPage]:
    """A new process for each test, because the password cache lasts as long as the process."""
    with launch_firefox(tmp_path, proxy) as driver:
        yield FirefoxPage(driver)


def log_in(page: FirefoxPage, box: Any) -> None:
    page.submit_login(lambda: page.open_url(box.url), (box.user, box.password))


def test_login_typing_and_logout(page: FirefoxPage, proxy: RejectingProxy, https_box: Any) -> None:
    login = (https_box.user, https_box.password)
    log_in(page, https_box)
    shell_pid = page.run_command("echo $$")
    assert page.run_command("id -u") == "1000"

    page.submit_logout()
    page.assert_login_required(page.click_log_in)
    page.assert_login_required(page.reload)
    page.assert_login_required(lambda: page.open_url(urljoin(https_box.url, "/")))
    page.submit_login(page.reload, login)
    assert page.run_command("echo $$") == shell_pid
    page.submit_logout()
    page.submit_login(page.click_log_in, login)

    # Firefox has contacted no other host, and an attempt would have been recorded.
    assert proxy.request_lines == []
    page.open_url("https://outside.test/")
    assert wait_until(lambda: proxy.request_lines)[0] == "CONNECT outside.test:443 HTTP/1.1"


@pytest.mark.slow
def test_keys_reach_shell(page: FirefoxPage, box: Any) -> None:
    log_in(page, box)
    assert page.run_command("echo 'é ß ~|\\`' | tee firefox.txt") == "é ß ~|\\`"
    assert (box.workspace / "firefox.txt").read_text() == "é ß ~|\\`\n"
    page.type_keys("echo 13x", Keys.BACK_SPACE, Keys.LEFT, "2", Keys.ENTER)
    page.wait_for_row("123")
    page.type_keys("wc -c firefox.t", Keys.TAB, Keys.ENTER)
    page.wait_for_row(r"11 firefox\.txt")
    page.type_keys("sh -c 'echo started; exec sleep 100'", Keys.ENTER)
    page.wait_for_row("started")
    page.type_keys(Keys.CONTROL, "c")
    assert page.run_command("echo $?") == "130"


@pytest.mark.slow
def test_wrong_password_prompts_again_before_and_after_logout(page: FirefoxPage, box: Any) -> None:
    answers = (box.user, f"{box.password}x"), (box.user, box.password)
    page.submit_login(lambda: page.open_url(box.url), *answers)
    page.submit_logout()
    page.submit_login(page.click_log_in, *answers)
    page.submit_logout()
    page.assert_login_required(page.reload)
    page.submit_login(page.follow_link, answers[1])


@pytest.mark.slow
def test_page_explains_prompt_limit(page: FirefoxPage, box: Any) -> None:
    log_in(page, box)
    page.submit_logout()
    page.assert_login_required(page.click_log_in)
    page.assert_login_required(page.follow_link)
    page.follow_link()
    page.wait_for_text("p", r"If the browser does not ask for a password, reload this page\.")
    assert page.prompt_count == 1  # Firefox has shown no prompt since the second.
    page.submit_login(page.reload, (box.user, box.password))


@pytest.mark.slow
def test_second_user_logs_in_with_non_ascii_password(page: FirefoxPage, https_box: Any) -> None:
    password = f"pä:ss € {secrets.token_hex(6)}"
    assert https_box.run_cli("user", "add", "fiona", input=password).returncode == 0
    try:
        log_in(page, https_box)
        page.submit_logout()
        page.submit_login(page.click_log_in, ("fiona", password))
        assert page.get_texts("#user") == ["fiona"]
        page.submit_logout()
        # Neither user's cached password may log in.
        for _ in range(3):
            page.assert_login_required(page.reload)
    finally:
        https_box.run_cli("user", "remove", "fiona")


@pytest.mark.slow
def test_url_credentials_do_not_restore_session_after_logout(page: FirefoxPage, box: Any) -> None:
    page.open_url(box.url.replace("//", f"//{box.user}:{box.password}@"))
    page.wait_for_text("#log-out", "Log out")
    assert page.run_command("id -u") == "1000"
    page.submit_logout()
    for _ in range(3):
        page.assert_login_required(page.reload)


@pytest.mark.slow
def test_password_change_and_restart_end_session(
    page: FirefoxPage, start_box: Callable[..., Any]
) -> None:
    box, password = start_box(), secrets.token_hex(12)
    log_in(page, box)
    box.write_env(TTYD_PASS=password)
    page.wait_for_text("#logged-out h1", "Your session ended")
    page.submit_login(page.click_log_in, (box.user, password))
    box.run_compose("restart", "web")
    page.wait_for_text("#logged-out h1", "The box restarted")
    assert page.prompt_count == 1
    page.assert_login_required(page.click_log_in)
