"""The agent controls when rows appear, and must not be able to redirect a click."""

import re
from collections.abc import Callable
from typing import Any

import pytest
from playwright.sync_api import Locator, expect

from tests.browser.panel.panel_page import FOCUS_SHORTCUT, PHONE, PanelPage, trigger_dns_denial

# Clicks in the frame in which the button is rendered, like a click meant for another target.
CLICK_ON_RENDER_SCRIPT = """() => new MutationObserver((_, observer) => {
    const button = document.querySelector("#panel .allowable .primary");
    if (!button) return;
    observer.disconnect();
    button.dispatchEvent(new MouseEvent("click", { detail: 1 }));
}).observe(document.body, { childList: true, subtree: true })"""


def wait_for_deferred_row(panel_page: PanelPage) -> Locator:
    """Return the "Show N new" button. N includes other sections' rows, such as a checkpoint."""
    expect(panel_page.get_section("Blocked").locator("[data-deferred-count='1']")).to_have_count(1)
    button = panel_page.panel.get_by_role("button", name=re.compile(r"Show \d+ new"))
    expect(button).to_be_visible()
    return button


def test_layout_is_locked_during_mouse_hover(panel_page: PanelPage, box: Any) -> None:
    target_host = trigger_dns_denial(box)
    allow_button = panel_page.get_button(
        panel_page.get_row("Blocked", target_host), "Allow for an hour"
    )
    allow_button.hover()
    initial_bounds = allow_button.bounding_box()
    later_host = trigger_dns_denial(box)
    wait_for_deferred_row(panel_page)
    assert allow_button.bounding_box() == initial_bounds
    panel_page.page.mouse.down()
    panel_page.page.mouse.up()
    expect(panel_page.get_row("Blocked", target_host).get_by_role("button").first).to_be_disabled()
    assert allow_button.bounding_box() == initial_bounds
    panel_page.page.mouse.move(100, 300)
    expect(panel_page.get_row("Allowlist", target_host)).to_be_visible()
    expect(panel_page.get_row("Blocked", later_host)).to_be_visible()
    expect(panel_page.get_row("Allowlist", later_host)).to_have_count(0)


def test_new_button_ignores_immediate_click(panel_page: PanelPage, box: Any) -> None:
    request_methods: list[str] = []
    panel_page.page.on("request", lambda request: request_methods.append(request.method))
    panel_page.page.evaluate(CLICK_ON_RENDER_SCRIPT)
    trigger_dns_denial(box)
    expect(panel_page.terminal.status).to_contain_text("had just moved")
    assert "POST" not in request_methods


@pytest.mark.slow
def test_layout_is_locked_on_touch_screen(
    open_panel_page: Callable[..., PanelPage], box: Any
) -> None:
    panel_page = open_panel_page(**PHONE)
    target_host = trigger_dns_denial(box)
    panel_page.toggle_button.tap()
    allow_button = panel_page.get_button(
        panel_page.get_row("Blocked", target_host), "Allow for an hour"
    )
    initial_bounds = allow_button.bounding_box()
    later_host = trigger_dns_denial(box)
    show_new_button = wait_for_deferred_row(panel_page)
    assert allow_button.bounding_box() == initial_bounds
    show_new_button.tap()
    panel_page.get_button(panel_page.get_row("Blocked", later_host), "Always").tap()
    expect(panel_page.terminal.status).to_have_text(f"Allowed {later_host} permanently.")
    expect(panel_page.panel).to_be_hidden()


@pytest.mark.slow
def test_settled_row_is_cleared_by_button_on_touch_screen(
    open_panel_page: Callable[..., PanelPage], box: Any
) -> None:
    panel_page = open_panel_page(**PHONE)
    older_host, newer_host = trigger_dns_denial(box), trigger_dns_denial(box)
    expect(panel_page.toggle_button).to_have_accessible_name("Firewall, 2 waiting")
    panel_page.toggle_button.tap()
    newer_row = panel_page.get_row("Blocked", newer_host)
    panel_page.get_button(newer_row, "Dismiss").tap()
    expect(newer_row).to_have_class(re.compile("removed"))
    panel_page.panel.get_by_role("button", name="Clear settled").tap()
    expect(panel_page.get_section("Blocked").locator(".name")).to_have_text([older_host])


@pytest.mark.slow
def test_render_preserves_focus_selection_input_and_open_sections(
    panel_page: PanelPage, box: Any
) -> None:
    first_host = trigger_dns_denial(box)
    panel_page.get_section("Keys").locator("summary").click()
    panel_page.panel.get_by_label("Entry to allow").fill("half-typ")
    panel_page.page.keyboard.press("Escape")
    panel_page.page.keyboard.press(FOCUS_SHORTCUT)
    dismiss_button = panel_page.get_row("Blocked", first_host).get_by_role("button", name="Dismiss")
    panel_page.press_tab_until_focused(dismiss_button)
    panel_page.get_row("Blocked", first_host).locator(".name").evaluate(
        "node => getSelection().selectAllChildren(node)"
    )
    later_hosts = [trigger_dns_denial(box) for _ in range(6)]
    expect(panel_page.get_row("Blocked", later_hosts[-1])).to_be_visible()
    expect(dismiss_button).to_be_focused()
    assert panel_page.page.evaluate("getSelection().toString()") == first_host
    expect(panel_page.panel.get_by_label("Entry to allow")).to_have_value("half-typ")
    expect(panel_page.get_section("Keys").get_by_text("ANTHROPIC_API_KEY")).to_be_visible()
    panel_page.get_section("Blocked").get_by_role("button", name="Show all 7").click()
    expect(panel_page.get_section("Blocked").get_by_role("listitem")).to_have_count(7)
