"""What the page says when the network, a proxy, the terminal or the box fails."""

import re
import secrets

import pytest
from playwright.sync_api import expect

from tests.browser.terminal.window import TerminalWindow

CHECK_BOX_HINT = "Run `clide status` on its host, then try again."
HTML_PAGE = {"content_type": "text/html", "body": "<h1>A proxy's page</h1>"}


@pytest.fixture
def open_window(new_page):
    def open_page(box, login=None):
        window = TerminalWindow(new_page(*login or (box.user or "", box.password or "")), box)
        window.page.goto(box.url)
        window.wait_until_attached()
        return window

    return open_page


def get_notice(window):
    return window.page.locator("#connection-notice p").filter(visible=True)


def test_failed_action_is_explained(open_window, box):
    window = open_window(box)
    failures = {
        f"The box did not respond, so this may not have taken effect. {CHECK_BOX_HINT}": None,
        f"The box did not respond to its proxy (HTTP 502). {CHECK_BOX_HINT}": {"status": 502},
        "A proxy rejected the request as too large. Raise its limit, or send less.": {
            "status": 413,
            **HTML_PAGE,
        },
        "A proxy answered instead of the box, perhaps to ask for a login. Reload the page.": (
            HTML_PAGE
        ),
    }
    for message, response in failures.items():
        window.page.route(
            "**/api/terminals",
            lambda route, _, response=response: (
                route.fulfill(**response) if response else route.abort()
            ),
            times=1,
        )
        window.get_button("New terminal").click()
        expect(window.status).to_have_text(message)

    window.page.context.set_offline(True)
    window.get_button("Log out").click()
    expect(window.status).to_have_text(
        "You may still be logged in. This device is offline. Connect it, then try again."
    )
    expect(window.get_button("Log in")).to_be_hidden()


@pytest.mark.slow
def test_offline_notice_lasts_until_device_is_online(open_window, box):
    window = open_window(box)
    window.page.context.set_offline(True)
    expect(get_notice(window)).to_have_text(
        "This device is offline. The page reconnects when it is online again."
    )
    window.page.context.set_offline(False)
    expect(get_notice(window)).to_have_count(0)
    window.wait_until_attached()
    assert window.run_command("id -u") == "1000"


@pytest.mark.slow
def test_halt_and_stopped_box_are_explained_to_owner_and_watcher(open_window, start_box):
    box, password = start_box(), secrets.token_hex(8)
    assert box.run_cli("user", "add", "vera", "--role=viewer", input=password).returncode == 0
    owner = open_window(box)
    owner.click_menu_item("Share read-only")
    watcher = open_window(box, ("vera", password))
    halt_text = re.compile(r"^The agent was stopped at \d.*, which ended every shell and program\.")

    # A restart of the portal alone ends nothing.
    with owner.page.expect_websocket(lambda websocket: "/ws/" in websocket.url):
        box.kill("portal")
    for window in (owner, watcher):
        window.wait_until_attached()
        expect(get_notice(window)).to_have_count(0)

    assert box.run_cli("halt").returncode == 0
    for window in (owner, watcher):
        expect(get_notice(window)).to_have_text([halt_text])
        window.wait_until_attached()
        window.get_button("Dismiss").click()
        expect(get_notice(window)).to_have_count(0)

    owner.page.goto("about:blank")
    assert box.run_cli("halt").returncode == 0
    resume_text = "If its shell has ended, it resumes when operator opens it again."
    expect(get_notice(watcher)).to_contain_text([halt_text, resume_text])
    watcher.get_button("Dismiss").click()
    owner.page.goto(box.url)
    watcher.wait_until_attached()
    expect(get_notice(watcher)).to_have_count(0)

    box.run_compose("stop")
    for window in (owner, watcher):
        expect(get_notice(window)).to_contain_text(["`clide up` to start it"])
    box.up()
    for window in (owner, watcher):
        expect(window.page.locator("#logged-out > :not(button)")).to_have_text(
            ["The box restarted", "That ended its shells, its programs and your session."]
        )
        expect(get_notice(window)).to_have_count(0)


@pytest.mark.slow
def test_restart_is_reported_without_login(open_window, start_box):
    box = start_box({"TTYD_NO_AUTH": "true", "TTYD_USER": None, "TTYD_PASS": None})
    window = open_window(box)
    box.run_compose("restart", "web")
    expect(get_notice(window)).to_have_text(
        ["The box restarted, which ended its shells and programs."]
    )
    window.wait_until_attached()
    assert window.run_command("id -u") == "1000"
