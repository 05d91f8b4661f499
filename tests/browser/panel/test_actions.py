"""Allow, Decline and Revoke, each verified by the hosts that the agent can then reach."""

import re
from collections.abc import Callable
from typing import Any

import pytest
from playwright.sync_api import expect

from tests.browser.panel.panel_page import (
    FOCUS_SHORTCUT,
    PHONE,
    PanelPage,
    create_unique_host_name,
    run_access_request,
    trigger_dns_denial,
)


def can_reach_host(box: Any, name: str) -> bool:
    return bool(box.run_as_agent(f"curl -fsS -m 5 -o /dev/null https://{name}/").succeeded)


def test_allow_button_unblocks_host_in_same_shell(panel_page: PanelPage) -> None:
    curl = "curl -so /dev/null -w '%{http_code}' https://unlisted.test/"
    shell_pid = panel_page.terminal.run_command("echo $$")
    assert panel_page.terminal.run_command(curl) == "000"
    panel_page.click_button(panel_page.get_row("Blocked", "unlisted.test"), "Allow for an hour")
    expect(panel_page.get_row("Allowlist", "unlisted.test")).to_contain_text(
        re.compile("(59|60)m left")
    )
    assert panel_page.terminal.run_command(curl) == "200"
    assert panel_page.terminal.run_command("echo $$") == shell_pid
    expect(panel_page.get_row("Blocked", "unlisted.test")).to_have_count(0)
    traffic_row = panel_page.get_row("Traffic", "unlisted.test")
    expect(traffic_row).to_contain_text("1 connection")
    expect(traffic_row.get_by_role("img").locator("path")).to_have_attribute("d", re.compile("^M"))
    assert panel_page.terminal.console_errors == []


@pytest.mark.slow
def test_always_button_approves_request(panel_page: PanelPage, box: Any) -> None:
    with run_access_request(box, "neighbour.test", "It has the manual.") as request_process:
        row = panel_page.get_row("Requests", "neighbour.test")
        expect(row.get_by_role("figure", name="The agent says")).to_contain_text("has the manual")
        expect(panel_page.toggle_button).to_have_accessible_name("Firewall, 1 waiting")
        panel_page.click_button(row, "Always")
        assert "is allowed permanently" in request_process.communicate(timeout=20)[0]
    assert can_reach_host(box, "neighbour.test")
    expect(panel_page.get_row("Allowlist", "neighbour.test")).to_contain_text("always")


@pytest.mark.slow
def test_revoke_and_restore_configured_entry(panel_page: PanelPage, box: Any) -> None:
    panel_page.click_button(panel_page.get_row("Allowlist", "allowed.test"), "Revoke")
    expect(panel_page.get_row("Allowlist", "allowed.test")).to_contain_text(["revoked", "revoked"])
    assert not can_reach_host(box, "allowed.test")
    # The new row moves the button, and the click guard would ignore a click at that moment.
    expect(panel_page.get_row("Blocked", "allowed.test")).to_be_visible()
    panel_page.click_button(panel_page.get_row("Allowlist", "allowed.test"), "Restore")
    expect(panel_page.get_row("Allowlist", "allowed.test")).to_have_count(1)
    assert can_reach_host(box, "allowed.test")


@pytest.mark.slow
def test_add_revoke_and_allow_by_keyboard(panel_page: PanelPage, box: Any) -> None:
    keyboard, entry_input = (
        panel_page.page.keyboard,
        panel_page.panel.get_by_label("Entry to allow"),
    )
    keyboard.press(FOCUS_SHORTCUT)
    panel_page.press_tab_until_focused(entry_input)
    keyboard.type("*.com\n")
    expect(panel_page.panel.get_by_role("alert")).to_contain_text("would open every .com site")
    expect(entry_input).to_have_value("*.com")
    keyboard.press("Control+a")
    keyboard.type("a.wild.test\n")
    panel_page.press_tab_until_focused(
        panel_page.get_row("Allowlist", "a.wild.test").get_by_role("button", name="Revoke")
    )
    assert can_reach_host(box, "a.wild.test")
    keyboard.press("Enter")
    expect(panel_page.terminal.status).to_have_text("Revoked a.wild.test.")
    assert not can_reach_host(box, "a.wild.test")
    always_button = panel_page.get_row("Blocked", "a.wild.test").get_by_role(
        "button", name="Always"
    )
    panel_page.press_tab_until_focused(always_button, "Shift+Tab")
    keyboard.press("Enter")
    expect(panel_page.terminal.status).to_have_text("Allowed a.wild.test permanently.")
    assert panel_page.terminal.run_command("echo back") == "back"
    keyboard.press(FOCUS_SHORTCUT)
    panel_page.press_tab_until_focused(
        panel_page.page.get_by_role("button", name="Log out"), "Shift+Tab"
    )
    keyboard.press(FOCUS_SHORTCUT)
    keyboard.press("Escape")
    expect(panel_page.focused_terminal).to_have_count(1)


@pytest.mark.slow
def test_notice_allows_host_on_phone(open_panel_page: Callable[..., PanelPage], box: Any) -> None:
    panel_page = open_panel_page(**PHONE)
    expect(panel_page.panel).to_be_hidden()
    assert not can_reach_host(box, "b.wild.test")
    expect(panel_page.toggle_button).to_have_accessible_name("Firewall, 1 waiting")
    panel_page.get_button(panel_page.notice, "Allow for an hour: b.wild.test").tap()
    expect(panel_page.terminal.status).to_contain_text("Allowed b.wild.test")
    expect(panel_page.notice).to_be_hidden()
    assert can_reach_host(box, "b.wild.test")


@pytest.mark.slow
def test_decline_and_dismiss_keep_host_blocked(panel_page: PanelPage, box: Any) -> None:
    with run_access_request(box, "c.wild.test", "Why not?") as request_process:
        panel_page.click_button(panel_page.get_row("Requests", "c.wild.test"), "Decline")
        assert "declined" in request_process.communicate(timeout=20)[0]
    assert not can_reach_host(box, "c.wild.test")
    panel_page.click_button(panel_page.get_row("Blocked", "c.wild.test"), "Dismiss")
    expect(panel_page.get_section("Blocked").get_by_text("Nothing to decide")).to_be_visible()
    assert not can_reach_host(box, "c.wild.test")


@pytest.mark.slow
def test_notice_shows_request_without_taking_focus(panel_page: PanelPage, box: Any) -> None:
    panel_page.toggle_button.click()
    panel_page.page.reload()
    panel_page.terminal.wait_until_attached()
    expect(panel_page.panel).to_be_hidden()
    name = trigger_dns_denial(box)
    expect(panel_page.notice).to_contain_text(name)
    expect(panel_page.focused_terminal).to_have_count(1)
    panel_page.notice.get_by_role("button", name="Hide this notice").click()
    with run_access_request(box, "d.wild.test", "For the tests.") as request_process:
        expect(panel_page.notice).to_contain_text("For the tests.")
        expect(panel_page.notice).not_to_contain_text(name)
        panel_page.click_button(panel_page.notice, "Allow for an hour")
        assert "is allowed for 1h" in request_process.communicate(timeout=20)[0]


@pytest.mark.slow
def test_request_shows_notification(open_panel_page: Callable[..., PanelPage], box: Any) -> None:
    panel_page = open_panel_page(permissions=["notifications"])
    panel_page.page.evaluate(
        """() => {
            document.hasFocus = () => false;  // Always true under Playwright.
            window.notificationBodies = [];
            window.Notification = class extends Notification {
                constructor(...args) { super(...args); notificationBodies.push(this.body); }
            };
        }"""
    )
    name = create_unique_host_name()
    with run_access_request(box, name, "Please."):
        expect(panel_page.get_row("Requests", name)).to_be_visible()
    assert panel_page.page.evaluate("notificationBodies") == [name]


@pytest.mark.slow
def test_non_utf8_reason_keeps_stream_connected(panel_page: PanelPage, box: Any) -> None:
    name = create_unique_host_name()
    box.run_as_agent(rf"clide request {name} --reason $'caf\xe9' >/dev/null 2>&1 &")
    expect(panel_page.get_row("Requests", name)).to_contain_text(r"caf\u{dce9}")
    expect(panel_page.stream_status).to_have_text("Live")


@pytest.mark.slow
def test_revoke_reports_overlapping_entry(panel_page: PanelPage) -> None:
    entry_input = panel_page.panel.get_by_label("Entry to allow")
    entry_input.fill("GET:allowed.test/x")
    entry_input.press("Enter")
    panel_page.click_button(panel_page.get_row("Allowlist", "GET:allowed.test/x"), "Revoke")
    expect(panel_page.page.locator("#status")).to_contain_text(
        "allowed.test (CLIDE_ALLOWED_HOSTS) still"
    )


@pytest.mark.slow
def test_malformed_host_header_has_no_allow_button(panel_page: PanelPage, box: Any) -> None:
    box.run_as_agent("curl -s -H 'Host: not~a~name' http://allowed.test/")
    row = panel_page.get_row("Blocked", "not~a~name")
    expect(row).to_contain_text("No Allow")
    expect(row.get_by_role("button")).to_have_text(["Dismiss"])
