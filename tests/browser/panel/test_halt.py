import pytest
from playwright.sync_api import expect

from clide.host.verify.waiting import wait_until
from tests.browser.panel.panel_page import PHONE, trigger_dns_denial


def test_halt_button_is_visible_on_phone_with_panel_closed(open_panel_page):
    panel_page = open_panel_page(**PHONE)
    expect(panel_page.panel).to_be_hidden()
    halt_button = panel_page.get_button(panel_page.page.locator("#header"), "Stop the agent")
    expect(halt_button).to_be_in_viewport(ratio=1)
    halt_button.tap()
    expect(panel_page.page.get_by_role("dialog")).to_contain_text("Stop every program in the box?")


@pytest.mark.slow
def test_halt_requires_confirmation_and_starts_new_shell(panel_page, box):
    panel_page.terminal.submit_command("sleep 432")
    wait_until(lambda: box.run_as_root("pgrep -f 'sleep 43[2]'").succeeded)
    panel_page.click_button(panel_page.page.locator("#header"), "Stop the agent")
    expect(panel_page.page.get_by_role("dialog")).to_be_visible()
    assert box.run_as_root("pgrep -f 'sleep 43[2]'").succeeded
    panel_page.page.get_by_role("button", name="Stop all").click()
    wait_until(lambda: box.run_as_root("pgrep -f 'sleep 43[2]'").failed)
    expect(panel_page.terminal.rows.filter(has_text="sleep 432")).to_have_count(0)
    panel_page.terminal.wait_until_attached()
    panel_page.terminal.rows.first.click(force=True)
    assert panel_page.terminal.run_command("id -u") == "1000"


@pytest.mark.slow
def test_phone_shows_connection_notice_over_card_and_panel(open_panel_page, box):
    panel_page = open_panel_page(**PHONE)
    name = trigger_dns_denial(box)
    expect(panel_page.notice).to_contain_text(name)
    panel_page.page.context.set_offline(True)
    message = panel_page.page.locator("#connection-notice p", has_text="This device is offline.")
    # A trial click fails if another element covers its target.
    message.click(trial=True)
    panel_page.toggle_button.tap()
    expect(panel_page.stream_status).to_contain_text("Out of date")
    message.click(trial=True)
    panel_page.page.context.set_offline(False)  # The fixture's teardown calls the API.
