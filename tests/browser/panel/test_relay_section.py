import subprocess

import pytest
from playwright.sync_api import expect

from clide.host.verify.waiting import wait_until
from clide.lib.auth import token_format
from tests.browser.panel.panel_page import PHONE
from tests.lab.hosted_relay import RelayClient, generate_channel_name

MARKUP = '<img src=x onerror="document.title=1">\n\u202egnp.exe'


@pytest.fixture(scope="module")
def box(https_box):
    return https_box


@pytest.fixture(scope="module")
def member(box):
    return RelayClient(box)


def count_subscribers(box):
    return box.run_as_root("ss -Hx src /run/clide/relay-watch.sock").stdout.count("ESTAB")


@pytest.mark.slow
def test_channels_update_live_and_messages_render_as_text(panel_page, member, tmp_path):
    channel, section = generate_channel_name(), panel_page.get_section("Relay")
    expect(section).to_contain_text("channel")
    member.send_message(channel, "The parser is ready for review.")
    row = panel_page.get_row("Relay", channel)
    expect(row).to_contain_text(f"1 message · last from {member.name}")
    panel_page.click_button(row, "Read")
    expect(row.locator("blockquote")).to_have_text("The parser is ready for review.")
    member.send_message(channel, MARKUP)
    expect(row.locator("blockquote").first).to_have_text(MARKUP.replace("\u202e", "\\u{202e}"))
    expect(section.locator("img")).to_have_count(0)
    panel_page.page.screenshot(path=tmp_path / "desktop.png")
    member.clear_channel(channel)
    expect(section.locator("blockquote")).to_have_count(0)


@pytest.mark.slow
def test_phone_wraps_long_text_and_subscribes_only_while_panel_is_open(
    open_panel_page, box, member, tmp_path
):
    channel = generate_channel_name() + "-long" * 20
    member.send_message(channel, "x" * 5000)
    panel_page = open_panel_page(**PHONE)
    wait_until(lambda: count_subscribers(box) == 0)
    panel_page.toggle_button.tap()
    row = panel_page.get_row("Relay", channel)
    panel_page.get_button(row, "Read").tap()
    expect(row).to_contain_text("and 3,000 more characters")
    assert panel_page.panel.locator(".sections").evaluate("s => s.scrollWidth <= s.clientWidth")
    panel_page.page.screenshot(path=tmp_path / "phone.png")
    assert count_subscribers(box) > 0
    panel_page.panel.get_by_role("button", name="Back to the terminal").tap()
    wait_until(lambda: count_subscribers(box) == 0)


@pytest.mark.slow
def test_relay_outage_is_reported_until_recovery(panel_page, box):
    section = panel_page.get_section("Relay")
    expect(section).to_contain_text("channel")
    box.run_supervisorctl("stop", "relay")
    try:
        expect(section).to_contain_text("The relay cannot be reached.", timeout=20_000)
    finally:
        box.run_supervisorctl("start", "relay")
    expect(section).not_to_contain_text("unreachable", timeout=20_000)


@pytest.mark.slow
def test_joined_box_sends_token_and_reports_invalid_relay_response(lab, start_box, open_panel_page):
    token, get_received = token_format.generate_token(), lab.record_arrivals()
    joined_box = start_box({"CLIDE_RELAY": "https://ported.test:8443", "RELAY_TOKEN": token})
    panel_page = open_panel_page(joined_box)
    expect(panel_page.get_section("Relay")).to_contain_text("The relay's response cannot be read.")
    requests = get_received("request", joined_box, path="/api/relay/channels")
    assert requests[0]["headers"]["authorization"] == f"Bearer {token}"


@pytest.mark.slow
def test_viewer_cannot_access_relay_section_or_stream(open_panel_page, box):
    login = ("relay-watcher", "canary-of-a-viewer")
    add_user_argv = ["docker", "exec", "-i", box.container.name, "clide-control", "user", "add"]
    subprocess.run([*add_user_argv, login[0], "viewer"], input=login[1], text=True, check=True)
    panel_page = open_panel_page(login=login)
    expect(panel_page.get_section("Traffic")).to_be_visible()
    expect(panel_page.get_section("Relay")).to_have_count(0)
    can_connect_script = """(path) => new Promise((resolve) => {
        const socket = new WebSocket(new URL(path, location).href.replace("http", "ws"));
        socket.onopen = () => resolve(true);
        socket.onclose = () => resolve(false);
    })"""
    assert panel_page.page.evaluate(can_connect_script, "api/panel/live")
    assert not panel_page.page.evaluate(can_connect_script, "api/panel/relay")
    box.run("clide-control", "user", "remove", login[0])
