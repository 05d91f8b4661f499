"""The header, the menu and the dialogs fit small screens."""

import pytest
from playwright.sync_api import expect

from tests.browser.terminal.window import PHONE


def assert_usable(control):
    """Assert that all of `control` is on screen, and that nothing covers it."""
    expect(control).to_be_in_viewport(ratio=0.99)
    control.click(trial=True)


@pytest.mark.slow
def test_header_menu_and_dialog_fit_phone_in_both_orientations(open_window):
    window = open_window(add_tab=False, **PHONE)
    window.wait_until_attached()
    for width, height in ((360, 640), (640, 300)):
        window.page.set_viewport_size({"width": width, "height": height})
        for name in ("New terminal", "Terminal menu", "Stop the agent", "Firewall", "Log out"):
            assert_usable(window.page.locator("#header").get_by_role("button", name=name))
        assert_usable(window.tabs.first)

        window.get_button("Terminal menu").click()
        items = window.page.locator("#terminal-menu button")
        expect(items.filter(has_text="Delete uploaded files…")).to_be_visible()
        for item in items.all():
            assert_usable(item)
        window.get_button("Rename…").click()
        assert_usable(window.dialog.get_by_role("button", name="Rename"))
        window.click_dialog_button("Cancel")


@pytest.mark.slow
def test_phone_switches_theme_in_menu(open_window):
    window = open_window(add_tab=False, **PHONE)
    window.click_menu_item("Switch between light and dark")
    expect(window.page.locator("html")).to_have_attribute("data-theme", "light")
