"""One host is one row, one decision settles it, and the page reports what is then in force."""

import re
from typing import Any

import pytest
from playwright.sync_api import Locator, expect

from tests.browser.panel.panel_page import (
    PanelPage,
    create_unique_host_name,
    run_access_request,
    trigger_dns_denial,
)


def get_pending_rows(panel_page: PanelPage, name: str) -> Locator:
    return panel_page.panel.locator(".allowable, .not-allowable").filter(has_text=name)


def submit_entry(panel_page: PanelPage, text: str) -> None:
    entry_input = panel_page.panel.get_by_label("Entry to allow")
    entry_input.fill(text)
    entry_input.press("Enter")


def test_requested_and_blocked_host_is_one_row_that_decline_removes(
    panel_page: PanelPage, box: Any
) -> None:
    name = trigger_dns_denial(box)
    expect(panel_page.get_row("Blocked", name)).to_be_visible()
    with run_access_request(box, name, "For the tests.") as request_process:
        request_row = panel_page.get_row("Requests", name)
        expect(request_row).to_contain_text("Blocked just now")
        expect(get_pending_rows(panel_page, name)).to_have_count(1)
        expect(panel_page.toggle_button).to_have_accessible_name("Firewall, 1 waiting")
        panel_page.click_button(request_row, "Decline")
        assert "declined" in request_process.communicate(timeout=20)[0]
    expect(get_pending_rows(panel_page, name)).to_have_count(0)
    expect(panel_page.terminal.status).to_have_text(f"Declined {name}.")


@pytest.mark.slow
def test_decline_command_removes_blocked_row(panel_page: PanelPage, box: Any) -> None:
    name = trigger_dns_denial(box)
    with run_access_request(box, f"{name}:5432", "For the tests."):
        expect(panel_page.get_row("Requests", f"{name}:5432")).to_contain_text("Blocked")
        (request,) = panel_page.call_api("api/panel")["requests"]
        assert box.run_cli("approve", request["id"], "--decline").returncode == 0
    expect(get_pending_rows(panel_page, name)).to_have_count(0)


@pytest.mark.parametrize("method", ["panel", pytest.param("command", marks=pytest.mark.slow)])
def test_any_grant_answers_request_and_later_decline_reports_it(
    panel_page: PanelPage, box: Any, method: str
) -> None:
    name = create_unique_host_name()
    with run_access_request(box, name, "For the tests.") as request_process:
        expect(panel_page.get_row("Requests", name)).to_be_visible()
        (request,) = panel_page.call_api("api/panel")["requests"]
        if method == "panel":
            submit_entry(panel_page, name)
        else:
            assert box.run_cli("allow", name, "--for", "5m").returncode == 0
        expect(get_pending_rows(panel_page, name)).to_have_count(0)
        assert request_process.communicate(timeout=20)[0].endswith(f"{name} is now allowed.\n")
    response = panel_page.call_api(f"api/requests/{request['id']}/decline", {})
    assert response["code"] == "conflict"
    assert f"{name} has already been allowed" in response["error"]


def test_timed_grant_does_not_shorten_permanent_grant(panel_page: PanelPage, box: Any) -> None:
    name = create_unique_host_name()
    panel_page.call_api("api/allow", {"entry": name, "seconds": 0})
    submit_entry(panel_page, name)
    expect(panel_page.terminal.status).to_contain_text(f"{name} is already allowed permanently.")
    expect(panel_page.get_row("Allowlist", name).locator(".expiry")).to_have_text("always")


@pytest.mark.slow
def test_allow_command_reports_longer_grant(panel_page: PanelPage, box: Any) -> None:
    name = create_unique_host_name()
    assert box.run_cli("allow", name, "--for", "10h").stdout == f"{name} is allowed for 10h.\n"
    assert box.run_cli("allow", name, "--for", "1m").stdout == f"{name} is allowed for 9h more.\n"
    expect(panel_page.get_row("Allowlist", name).locator(".expiry")).to_have_text("10h left")


def test_url_with_path_is_confirmed_as_whole_host(panel_page: PanelPage) -> None:
    name = create_unique_host_name()
    submit_entry(panel_page, f"https://{name}/docs/page.html")
    dialog = panel_page.page.get_by_role("dialog", name=f"Allow all of {name}?")
    expect(dialog).to_be_visible()
    assert name not in [row["entry"] for row in panel_page.call_api("api/panel")["entries"]]
    dialog.get_by_role("button", name="Allow").click()
    expect(panel_page.terminal.status).to_have_text(f"Allowed {name} for an hour.")
    expect(panel_page.get_row("Allowlist", name)).to_be_visible()
    submit_entry(panel_page, f"{name}:99999")
    expect(panel_page.panel.locator("#entry-error")).to_contain_text("has no valid port")
    assert panel_page.page.locator("#status").text_content() == ""


@pytest.mark.slow
def test_denials_with_same_entry_are_one_row(panel_page: PanelPage, box: Any) -> None:
    for name in ("index.crates.io", "static.crates.io"):
        trigger_dns_denial(box, name)
    row = panel_page.get_row("Blocked", "@rust")
    expect(row.locator(".metadata")).to_contain_text(["2 times"])
    expect(row).to_have_count(1)
    expect(row).to_contain_text("index.crates.io")
    panel_page.click_button(row, "Dismiss")
    expect(row).to_have_count(0)


@pytest.mark.slow
def test_allowed_denial_returns_only_when_repeated(panel_page: PanelPage, box: Any) -> None:
    name = trigger_dns_denial(box)
    panel_page.click_button(panel_page.get_row("Blocked", name), "Always")
    panel_page.click_button(panel_page.get_row("Allowlist", name), "Revoke")
    expect(panel_page.get_row("Allowlist", name)).to_have_count(0)
    expect(panel_page.get_row("Blocked", name)).to_have_count(0)
    assert name not in box.run_cli("blocked").stdout
    trigger_dns_denial(box, name)
    expect(panel_page.get_row("Blocked", name)).to_be_visible()


@pytest.mark.slow
def test_shell_banner_lists_entries_in_force_after_restart(
    start_box: Any, open_panel_page: Any
) -> None:
    box = start_box({"CLIDE_ALLOWED_HOSTS": "allowed.test ported.test"})
    panel_page = open_panel_page(box)
    panel_page.call_api("api/allow", {"entry": "unlisted.test", "seconds": 0})
    panel_page.call_api("api/revoke", {"entry": "allowed.test"})
    box.run_compose("restart", "web")
    box.wait_until_healthy()
    banner = box.run_as_agent("cat /run/clide/agent/banner").stdout
    (reachable,) = re.findall(r"Reachable\S* +(.*)", banner)
    assert reachable.endswith(", ported.test, unlisted.test")
    assert not re.search(r"grant|\ballowed\.test", reachable)
    panel_page.page.reload()
    expect(panel_page.terminal.rows.filter(has_text="Reachable")).to_be_visible()
