"""On Android the Notification constructor throws, so a service worker shows notifications."""

import pytest
from playwright.sync_api import expect

from tests.browser.terminal.window import TerminalWindow

EMULATE_ANDROID_SCRIPT = """window.Notification = class {
    static permission = "granted";
    constructor() { throw new TypeError("Illegal constructor."); }
};"""
# Headless Chromium cannot display notifications.
RECORD_NOTIFICATION_SCRIPT = """() => {
    registration.showNotification = async (_, options) => { self.lastOptions = options; };
}"""
CLICK_NOTIFICATION_SCRIPT = """() => {
    const click = { notification: { ...lastOptions, close() {} }, waitUntil() {} };
    dispatchEvent(Object.assign(new Event("notificationclick"), click));
}"""


@pytest.mark.slow
def test_service_worker_notification_click_activates_terminal(new_page, box):
    window = TerminalWindow(new_page(box.user, box.password), box)
    page = window.page
    page.add_init_script(EMULATE_ANDROID_SCRIPT)
    page.goto(box.url)
    window.add_tab()
    window.submit_command(r"while sleep 0.5; do printf '\a'; done")
    with page.context.expect_event("serviceworker") as worker_event:
        window.tabs.first.click()
    worker = worker_event.value
    worker.evaluate(RECORD_NOTIFICATION_SCRIPT)
    notification = window.wait_until(lambda: worker.evaluate("self.lastOptions"))
    assert notification["body"] == "shell 2 needs your attention."
    worker.evaluate(CLICK_NOTIFICATION_SCRIPT)
    expect(window.tabs.last).to_have_attribute("aria-selected", "true")
    assert page.evaluate("navigator.serviceWorker.controller") is None
    window.click_menu_item("Close…")
    window.click_dialog_button("Close")
    expect(window.tabs).to_have_count(1)
