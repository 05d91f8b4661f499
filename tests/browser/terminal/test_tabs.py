import re

import pytest
from playwright.sync_api import expect

from clide.host.verify.waiting import wait_until
from tests.browser.terminal.window import PHONE

MARKUP = "<img src=x onerror=alert(1)>"
RECORD_NOTIFICATIONS_SCRIPT = """
window.notificationBodies = [];
window.Notification = class {
    static permission = "default";
    static requestPermission() { this.permission = navigator.userActivation.isActive && "granted"; }
    constructor(title, {body}) { notificationBodies.push(body); }
};
"""


def read_main_shell_pid(window):
    """Leaves the last tab active."""
    window.tabs.first.click()
    window.wait_until_attached()
    shell_pid = window.run_command("echo $$")
    window.tabs.last.click()
    return shell_pid


@pytest.mark.slow
def test_tab_survives_reload_and_close_requires_confirmation(window):
    main_shell_pid = read_main_shell_pid(window)
    shell_pid = window.run_command("echo $$")
    window.rename_tab(MARKUP)
    window.page.reload()
    window.wait_until_attached()
    expect(window.tabs).to_have_text(["main", MARKUP])
    assert window.run_command("echo $$") == shell_pid

    window.click_menu_item("Close…")
    window.click_dialog_button("Cancel")
    assert window.box.run_as_agent(f"kill -0 {shell_pid}").succeeded
    window.click_menu_item("Close…")
    window.click_dialog_button("Close")
    expect(window.tabs).to_have_text(["main"])
    wait_until(lambda: window.box.run_as_agent(f"kill -0 {shell_pid}").failed)
    window.wait_until_attached()
    assert window.run_command("echo $$") == main_shell_pid
    assert window.console_errors == []


@pytest.mark.slow
def test_exit_closes_tab_or_restarts_main(window):
    window.submit_command("exit")
    expect(window.tabs).to_have_text(["main"])

    shell_pid = window.run_command("echo $$")
    with window.page.expect_websocket():
        window.submit_command("exit")
    window.wait_until_attached()
    assert window.run_command("echo $$") != shell_pid


@pytest.mark.slow
def test_rename_and_switch_tabs_by_keyboard(window):
    main_shell_pid = read_main_shell_pid(window)
    for key in ("Control+Shift+Comma", "F2", "k", "Enter"):
        window.page.keyboard.press(key)
    expect(window.tabs).to_have_text(["main", "k"])
    for key in ("Control+Shift+Comma", "ArrowLeft", "Enter"):
        window.page.keyboard.press(key)
    assert window.run_command("echo $$") == main_shell_pid


@pytest.mark.slow
def test_bell_marks_inactive_tab_and_notifies_once(open_window):
    window = open_window(before_load=lambda page: page.add_init_script(RECORD_NOTIFICATIONS_SCRIPT))
    window.rename_tab(MARKUP)
    window.click_menu_item("Turn on notifications")
    assert window.run_command(r"printf '\a' >/dev/tty; echo rung") == "rung"
    assert window.page.evaluate("notificationBodies") == []

    window.submit_command(
        "until rm /tmp/ring 2>/dev/null; do sleep 0.1; done;"
        r" for n in 1 2 3; do printf '\a'; sleep 0.1; done; echo over"
    )
    window.tabs.first.click()
    window.submit_command("touch /tmp/ring")
    expect(window.tabs.last).to_contain_text("Bell")
    expect(window.page).to_have_title(re.compile("^● "))
    expect(window.page.locator(".terminal-view").first).not_to_have_attribute("inert", "")
    assert window.run_command("sleep 0.6; echo waited") == "waited"
    window.tabs.last.click()
    window.wait_for_row("over")
    expect(window.page).not_to_have_title(re.compile("●"))
    assert window.page.evaluate("notificationBodies") == [f"{MARKUP} needs your attention."]


def test_reload_after_closing_tab_shows_same_shell(window):
    shell_pid = window.run_command("echo $$")
    window.add_tab()
    window.click_menu_item("Close…")
    window.click_dialog_button("Close")
    expect(window.tabs).to_have_text(["main", "shell 2"])
    assert window.run_command("echo $$") == shell_pid
    window.page.reload()
    window.wait_until_attached()
    assert window.run_command("echo $$") == shell_pid


@pytest.mark.slow
def test_twelve_tabs_are_reachable_by_mouse_and_touch(open_window):
    window = open_window(viewport={"width": 1000, "height": 600})
    for _ in range(10):
        window.add_tab()
    expect(window.tabs.last).to_be_in_viewport(ratio=0.99)
    expect(window.tabs.first).not_to_be_in_viewport()
    window.tabs.last.hover()
    window.page.mouse.wheel(0, -2000)
    expect(window.tabs.first).to_be_in_viewport(ratio=0.99)
    expect(window.get_button("Scroll the tabs left")).to_be_hidden()
    window.get_button("Scroll the tabs right").click()
    expect(window.tabs.first).not_to_be_in_viewport()
    window.get_button("Scroll the tabs left").click()
    expect(window.tabs.first).to_be_in_viewport(ratio=0.99)

    phone = open_window(add_tab=False, **PHONE)
    expect(phone.tabs).to_have_count(12)
    phone.drag_touch((130, 26), (10, 26))
    expect(phone.tabs.first).not_to_be_in_viewport()
    phone.click_menu_item("Switch terminal…")
    phone.get_button("shell 12").click()
    expect(phone.tabs.last).to_have_attribute("aria-selected", "true")
    expect(phone.tabs.last).to_be_in_viewport(ratio=0.99)
