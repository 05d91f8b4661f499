"""Login, logout and session expiry, with the browser's password prompt under test control."""

import secrets
import time
from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import urljoin

import pytest
from playwright.sync_api import Browser, BrowserContext, expect

from tests.browser.terminal_page import TerminalPage

LOGOUT_TIMEOUT_MS = 5000

# The page's code has no reference to this socket, so only the server can close it.
OPEN_STREAM_SCRIPT = """() => new Promise((resolve, reject) => {
    const socket = new WebSocket(`${location.href.replace("http", "ws")}api/panel/live`)
    window.closeCode = new Promise(done => { socket.onclose = event => done(event.code) })
    socket.onopen = () => resolve()
    socket.onerror = reject
})"""
CROSS_ORIGIN_SCRIPT = """async url => {
    const socket = new WebSocket(`${url.replace("http", "ws")}api/panel/live`)
    const socketResult = await new Promise(resolve => {
        socket.onopen = () => resolve("open")
        socket.onerror = () => resolve("refused")
    })
    const send = (path, options) => fetch(url + path, {credentials: "include", ...options})
    const logoutResult = await send("api/session")
        .then(response => response.json())
        .then(({csrf}) => send("api/logout", {method: "POST", headers: {"X-CSRF-Token": csrf}}))
        .then(response => response.status, () => "refused")
    return [socketResult, logoutResult]
}"""
FETCH_STATUS_SCRIPT = "([path, options]) => fetch(path, options).then(response => response.status)"


class LoginPage(TerminalPage):
    """Chromium raises Fetch.authRequired where it would show its prompt, and nowhere else."""

    def __init__(self, context: BrowserContext) -> None:
        super().__init__(context.new_page())
        self.prompt_count = 0
        self._credentials: tuple[str, str] | None = None
        self._cdp = context.new_cdp_session(self.page)
        self._cdp.on("Fetch.requestPaused", self._continue_request)
        self._cdp.on("Fetch.authRequired", self._handle_auth_challenge)
        self._cdp.send("Fetch.enable", {"handleAuthRequests": True})
        self.log_in_button = self.page.get_by_role("button", name="Log in")

    def _continue_request(self, event: dict[str, Any]) -> None:
        self._cdp.send("Fetch.continueRequest", {"requestId": event["requestId"]})

    def _handle_auth_challenge(self, event: dict[str, Any]) -> None:
        self.prompt_count += 1
        response = {"response": "CancelAuth"}
        if self._credentials:
            (user, password), self._credentials = self._credentials, None
            response = {"response": "ProvideCredentials", "username": user, "password": password}
        parameters = {"requestId": event["requestId"], "authChallengeResponse": response}
        self._cdp.send("Fetch.continueWithAuth", parameters)

    def submit_login(self, navigate: Callable[[], object], user: str, password: str) -> None:
        """Assert that `navigate` prompts once, and that `user` and `password` are accepted."""
        self.prompt_count, self._credentials = 0, (user, password)
        navigate()
        expect(self.page.get_by_role("button", name="Log out")).to_be_visible()
        assert self.prompt_count == 1

    def assert_login_required(self, navigate: Callable[[], object]) -> None:
        """Assert that `navigate` prompts once, and that cancelling creates no session."""
        self.prompt_count = 0
        navigate()
        expect(self.page.get_by_text("Log in with your name and password.")).to_be_visible()
        assert self.prompt_count == 1
        assert all("mark" in cookie["name"] for cookie in self.page.context.cookies())

    def submit_logout(self) -> None:
        self.page.get_by_role("button", name="Log out").click()
        self.assert_logged_out()

    def assert_logged_out(self) -> None:
        expect(self.log_in_button).to_be_visible(timeout=LOGOUT_TIMEOUT_MS)


@pytest.fixture
def context(browser: Browser) -> Iterator[BrowserContext]:
    with browser.new_context(ignore_https_errors=True) as context:
        yield context


def open_logged_in_page(context: BrowserContext, box: Any) -> LoginPage:
    tab = LoginPage(context)
    tab.submit_login(lambda: tab.page.goto(box.url), box.user, box.password)
    tab.wait_until_attached()
    return tab


def test_logout_requires_password_again(context: BrowserContext, https_box: Any) -> None:
    tab, other_tab = open_logged_in_page(context, https_box), LoginPage(context)
    shell_pid = tab.run_command("echo $$")
    other_tab.page.goto(https_box.url)
    other_tab.wait_until_attached()
    other_tab.page.evaluate(OPEN_STREAM_SCRIPT)

    tab.submit_logout()
    other_tab.assert_logged_out()
    assert other_tab.page.evaluate("closeCode") == 1008
    assert other_tab.page.evaluate(FETCH_STATUS_SCRIPT, ["api/session", {}]) == 401
    assert (other_tab.prompt_count, other_tab.rows.filter(visible=True).count()) == (0, 0)

    tab.assert_login_required(tab.log_in_button.click)
    tab.assert_login_required(tab.page.reload)
    other_tab.assert_login_required(other_tab.page.reload)
    other_tab.assert_login_required(lambda: other_tab.page.goto(urljoin(https_box.url, "/")))
    tab.submit_login(tab.page.reload, https_box.user, https_box.password)
    tab.wait_until_attached()
    assert tab.run_command("echo $$") == shell_pid

    tab.submit_logout()
    tab.submit_login(tab.log_in_button.click, https_box.user, https_box.password)


def test_log_in_works_after_session_ends_under_open_dialog(
    context: BrowserContext, https_box: Any
) -> None:
    tab = open_logged_in_page(context, https_box)
    tab.page.get_by_role("tab", name="main").dblclick()
    expect(tab.page.get_by_role("dialog")).to_be_visible()
    csrf_token = tab.page.evaluate("fetch('api/session').then(response => response.json())")["csrf"]
    request_options = {"method": "POST", "headers": {"X-CSRF-Token": csrf_token}}
    assert tab.page.evaluate(FETCH_STATUS_SCRIPT, ["api/logout", request_options]) == 204
    expect(tab.page.get_by_role("heading", name="Your session ended")).to_be_visible()
    expect(tab.page.locator("dialog")).to_have_count(0)
    tab.assert_login_required(tab.log_in_button.click)
    log_in_link = tab.page.get_by_role("link", name="Log in")
    tab.submit_login(log_in_link.click, https_box.user, https_box.password)


@pytest.mark.slow
def test_url_credentials_do_not_restore_session_after_logout(
    context: BrowserContext, https_box: Any
) -> None:
    tab = LoginPage(context)
    tab.page.goto(https_box.url.replace("//", f"//{https_box.user}:{https_box.password}@"))
    tab.page.wait_for_url(https_box.url)
    tab.wait_until_attached()
    assert (tab.prompt_count, tab.page.evaluate("document.URL")) == (0, https_box.url)
    tab.submit_logout()
    tab.assert_login_required(tab.page.reload)
    tab.assert_login_required(tab.page.reload)


@pytest.mark.slow
def test_cross_site_link_reuses_session_only_until_logout(
    context: BrowserContext, https_box: Any
) -> None:
    tab = open_logged_in_page(context, https_box)
    cookies, link = context.cookies(), f'<a href="{https_box.url}">box</a>'

    def click_link() -> None:
        tab.page.goto(f"data:text/html,{link}")
        with tab.page.expect_response(https_box.url) as first_response:
            tab.page.get_by_role("link").click()
        assert first_response.value.status == 403  # The SameSite=Strict cookie was not sent.

    click_link()
    tab.wait_until_attached()
    assert (tab.prompt_count, context.cookies()) == (1, cookies)
    tab.submit_logout()
    tab.assert_login_required(click_link)


def test_credentials_in_cross_site_link_are_ignored(
    context: BrowserContext, https_box: Any
) -> None:
    """Uses the correct password. Wrong ones, if checked, would lock out the client's address."""
    tab = LoginPage(context)
    url = https_box.url.replace("//", f"//{https_box.user}:{https_box.password}@")
    tab.page.goto(f'data:text/html,<a href="{url}">box</a>')
    tab.assert_login_required(tab.page.get_by_role("link").click)
    tab.page.goto(f'data:text/html,<a href="{https_box.url}">box</a>')
    tab.submit_login(tab.page.get_by_role("link").click, https_box.user, https_box.password)


def test_cookie_is_http_only_and_post_requires_csrf_token(
    context: BrowserContext, https_box: Any
) -> None:
    tab = open_logged_in_page(context, https_box)
    (cookie,) = (c for c in context.cookies() if "mark" not in c["name"])
    assert (cookie["secure"], cookie["httpOnly"], cookie["sameSite"]) == (True, True, "Strict")
    assert tab.page.evaluate("document.cookie") == ""
    response = tab.page.reload()
    assert response
    assert response.headers["strict-transport-security"] == "max-age=31536000"
    assert tab.page.evaluate(FETCH_STATUS_SCRIPT, ["api/logout", {"method": "POST"}]) == 403
    assert tab.page.evaluate(FETCH_STATUS_SCRIPT, ["api/session", {}]) == 200


@pytest.mark.slow
def test_viewer_is_read_only_and_logged_out_on_removal(
    context: BrowserContext, https_box: Any
) -> None:
    password, tab = secrets.token_hex(8), LoginPage(context)
    assert https_box.run_cli("user", "add", "vera", "--role=viewer", input=password).returncode == 0
    try:
        tab.submit_login(lambda: tab.page.goto(https_box.url), "vera", password)
        session = tab.page.evaluate("fetch('api/session').then(response => response.json())")
        assert (session["user"], session["role"]) == ("vera", "viewer")
        request_options = {"method": "POST", "headers": {"X-CSRF-Token": session["csrf"]}}
        request_options["body"] = '{"entry": "unlisted.test", "seconds": 60}'
        assert tab.page.evaluate(FETCH_STATUS_SCRIPT, ["api/allow", request_options]) == 403
        assert tab.page.evaluate(FETCH_STATUS_SCRIPT, ["api/panel", {}]) == 200
    finally:
        https_box.run_cli("user", "remove", "vera")
    tab.assert_logged_out()


@pytest.mark.slow
def test_password_change_and_restart_end_session(
    context: BrowserContext, start_box: Callable[..., Any]
) -> None:
    box = start_box({"CADDY_HOSTNAME": "127.0.0.1"})
    tab = open_logged_in_page(context, box)
    shell_pid, password = tab.run_command("echo $$"), secrets.token_hex(12)
    box.write_env(TTYD_PASS=password)
    tab.assert_logged_out()
    expect(tab.page.get_by_role("heading")).to_have_text("Your session ended")
    tab.submit_login(tab.log_in_button.click, box.user, password)
    tab.wait_until_attached()
    assert tab.run_command("echo $$") == shell_pid

    box.run_compose("restart", "web")
    expect(tab.page.get_by_role("heading", name="The box restarted")).to_be_visible()
    assert tab.prompt_count == 1
    tab.submit_login(tab.log_in_button.click, box.user, password)
    tab.wait_until_attached()


@pytest.mark.slow
def test_expired_session_is_not_renewed_by_cached_password(
    context: BrowserContext, start_box: Callable[..., Any]
) -> None:
    box = start_box({"CADDY_HOSTNAME": "127.0.0.1", "CLIDE_SESSION_LIFETIME": "6s"})
    tab = open_logged_in_page(context, box)
    expires = tab.page.evaluate("fetch('api/session').then(response => response.json())")["expires"]
    tab.page.wait_for_timeout((expires - time.time()) * 1000)
    tab.assert_logged_out()
    expect(tab.page.get_by_role("heading")).to_have_text("Your session expired")
    tab.assert_login_required(tab.page.reload)


@pytest.mark.slow
def test_only_trusted_origin_can_use_session(
    browser: Browser, start_box: Callable[..., Any], https_box: Any
) -> None:
    """Each box is the other's foreign origin. They are same-site, so the cookie is sent."""
    trusted_origin = f"https://127.0.0.1:{https_box.port}"
    box = start_box({"CADDY_HOSTNAME": "127.0.0.1", "CLIDE_TRUSTED_ORIGINS": trusted_origin})
    # A foreign page would not have the portal's Content Security Policy.
    with browser.new_context(ignore_https_errors=True, bypass_csp=True) as context:
        untrusted_tab, trusted_tab = (
            open_logged_in_page(context, box),
            open_logged_in_page(context, https_box),
        )
        assert untrusted_tab.page.evaluate(CROSS_ORIGIN_SCRIPT, https_box.url) == [
            "refused",
            "refused",
        ]
        assert trusted_tab.page.evaluate(CROSS_ORIGIN_SCRIPT, box.url) == ["open", 204]
        untrusted_tab.assert_logged_out()
