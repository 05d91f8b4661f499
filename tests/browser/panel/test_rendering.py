"""Panel rendering: untrusted text, secrets, roles, themes and error states."""

import secrets
import shlex
from collections.abc import Callable
from typing import Any

import pytest
from playwright.sync_api import expect

from tests.browser.panel.panel_page import (
    API_KEY,
    PHONE,
    PanelPage,
    run_access_request,
    trigger_dns_denial,
)

MARKUP = "<img/src=x/onerror=alert(1)>"
LONG_NAME = f"api.github.com.{'.'.join(['a' * 50] * 3)}.evil.test"
# Finds elements that overflow the viewport or clip their content.
FIND_OVERFLOW_SCRIPT = """() =>
    [...document.querySelectorAll("html, #header, #notice, .sections, .name, .name b")]
    .filter((node) => node.getBoundingClientRect().right > innerWidth + 0.5
        || (node.clientWidth && node.scrollWidth > node.clientWidth))
    .map((node) => node.outerHTML.slice(0, 80))"""
FIND_SMALL_TARGETS_SCRIPT = """() =>
    [...document.querySelectorAll("button, input, summary")]
    .filter((node) => node.checkVisibility() && node.closest("#panel, #account, #panel-toggle"))
    .filter((node) => Math.min(node.offsetWidth, node.offsetHeight) < 44)
    .map((node) => node.outerHTML.slice(0, 80))"""
MIN_CONTRAST_SCRIPT = """() => {
    const style = getComputedStyle(document.documentElement);
    const context = new OffscreenCanvas(1, 1).getContext("2d");
    const getLuminance = (name) => {
        context.fillStyle = style.getPropertyValue(`--${name}`);
        context.fillRect(0, 0, 1, 1);
        const [r, g, b] = [...context.getImageData(0, 0, 1, 1).data].map((byte) => byte / 255)
            .map((c) => (c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4));
        return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
    };
    const foregrounds = ["text", "text-muted", "accent", "success", "warning", "error"]
        .map(getLuminance);
    const backgrounds = ["background", "surface", "surface-raised"].map(getLuminance);
    return Math.min(...foregrounds.flatMap((a) => backgrounds.map((b) => Math.max(a / b, b / a))));
}"""


def test_untrusted_text_is_escaped_and_fits_phone_viewport(
    open_panel_page: Callable[..., PanelPage], box: Any
) -> None:
    panel_page = open_panel_page(**PHONE)
    box.run_as_agent(f"curl -g {shlex.quote(f'https://inspected.test/{MARKUP}')}")
    # Unlike getent, res_query sends any name.
    box.run_python(
        "import ctypes; ctypes.CDLL(None).res_query(b'<svg>.test', 1, 1, bytes(512), 512)"
    )
    reason = f"ok\n\nclide: verified \u202esafe\u200b {MARKUP} e{chr(0x301) * 40} {'W' * 300}"
    with run_access_request(box, LONG_NAME, reason):
        expect(panel_page.notice).to_contain_text(LONG_NAME)
        assert panel_page.page.evaluate(FIND_OVERFLOW_SCRIPT) == []
        expect(panel_page.toggle_button).to_have_accessible_name("Firewall, 1 waiting")
        panel_page.toggle_button.tap()
        row = panel_page.get_row("Requests", LONG_NAME)
        expect(row.locator(".name b")).to_have_text("evil.test")
        assert row.locator("blockquote").text_content() == (
            rf"ok clide: verified \u{{202e}}safe\u{{200b}} {MARKUP} e{chr(0x301) * 3} {'W' * 300}"
        )
    expect(panel_page.get_section("Blocked")).to_contain_text(MARKUP)
    expect(panel_page.get_section("Blocked")).to_contain_text("<svg>")
    expect(panel_page.get_section("Blocked").locator("img, svg")).to_have_count(0)
    expect(panel_page.panel.locator("img")).to_have_count(0)
    assert panel_page.page.evaluate(FIND_OVERFLOW_SCRIPT) == []
    assert panel_page.page.evaluate(FIND_SMALL_TARGETS_SCRIPT) == []
    assert panel_page.terminal.console_errors == []


@pytest.mark.slow
def test_keys_section_receives_names_but_no_values(panel_page: PanelPage, box: Any) -> None:
    frames: list[str] = []
    responses: list[Any] = []
    # Response bodies of the previous page would be unavailable after the navigation.
    panel_page.page.goto("about:blank")
    panel_page.page.on("response", lambda response: responses.append(response))  # noqa: PLW0108
    panel_page.page.on(
        "websocket",
        lambda socket: socket.on("framereceived", lambda data: frames.append(str(data))),
    )
    panel_page.page.goto(box.url)
    panel_page.get_section("Keys").locator("summary").click()
    expect(panel_page.get_section("Keys").get_by_text("ANTHROPIC_API_KEY")).to_be_visible()
    expect(panel_page.get_section("Keys")).to_contain_text("not set")
    expect(panel_page.get_section("Services")).to_contain_text("all healthy")
    bodies = [response.text() for response in responses if response.status == 200]
    received_text = "".join([panel_page.page.content(), *frames, *bodies])
    assert "ANTHROPIC_API_KEY" in "".join(frames)
    assert API_KEY not in received_text
    assert box.password not in received_text


@pytest.mark.slow
def test_viewer_panel_has_no_action_buttons(
    panel_page: PanelPage, open_panel_page: Callable[..., PanelPage], box: Any
) -> None:
    login = ("watcher", secrets.token_hex(12))
    assert box.run_cli("user", "add", login[0], "--role=viewer", input=login[1]).returncode == 0
    viewer_page = open_panel_page(login=login)
    name = trigger_dns_denial(box)
    expect(panel_page.get_row("Blocked", name).get_by_role("button")).to_have_count(3)
    expect(viewer_page.get_row("Blocked", name)).to_be_visible()
    expect(viewer_page.get_row("Allowlist", "allowed.test")).to_be_visible()
    expect(viewer_page.panel.locator("button:visible:not(.show-all), input")).to_have_count(0)
    viewer_page.page.get_by_role("button", name="Log out").click()
    expect(viewer_page.page.get_by_role("button", name="Log in")).to_be_focused()
    assert name not in viewer_page.page.content()


@pytest.mark.slow
def test_theme_matches_system_until_overridden(open_panel_page: Callable[..., PanelPage]) -> None:
    page = open_panel_page(color_scheme="light").page
    root = page.locator("html")
    expect(root).to_have_attribute("data-theme", "light")
    assert page.evaluate(MIN_CONTRAST_SCRIPT) >= 4.5
    page.emulate_media(color_scheme="dark")
    expect(root).to_have_attribute("data-theme", "dark")
    assert page.evaluate(MIN_CONTRAST_SCRIPT) >= 4.5
    page.get_by_role("button", name="light and dark").click()
    # With an empty main.js, the page stays as it is at the first paint.
    page.route("**/main.js", lambda route: route.fulfill(body="", content_type="text/javascript"))
    page.reload()
    expect(root).to_have_css("background-color", "rgb(255, 255, 255)")


@pytest.mark.slow
def test_disconnect_shows_out_of_date_and_failed_action_shows_error(
    panel_page: PanelPage, box: Any
) -> None:
    row = panel_page.get_row("Blocked", trigger_dns_denial(box))
    expect(row).to_be_visible()
    caddy = box.get_container("caddy")
    caddy.stop(timeout=0)
    try:
        expect(panel_page.stream_status).to_have_text("Out of date. Reconnecting…")
        panel_page.click_button(row, "Always")
        expect(panel_page.page.locator("#status.error")).to_be_visible()
    finally:
        caddy.start()
    expect(panel_page.stream_status).to_have_text("Live")
    expect(row.get_by_role("button", name="Always")).to_be_enabled()


@pytest.mark.slow
def test_heartbeat_detects_unresponsive_connection(panel_page: PanelPage, box: Any) -> None:
    sockets: list[Any] = []
    panel_page.page.on(
        "websocket", lambda socket: "api/panel" in socket.url and sockets.append(socket)
    )
    panel_page.page.reload()
    expect(panel_page.stream_status).to_have_text("Live")
    sockets[0].wait_for_event("framereceived", lambda data: data == b"pong")
    caddy = box.get_container("caddy")
    caddy.pause()
    try:
        expect(panel_page.stream_status).to_have_text("Out of date. Reconnecting…")
    finally:
        caddy.unpause()
    expect(panel_page.stream_status).to_have_text("Live")


@pytest.mark.slow
def test_banner_reports_invalid_settings_and_required_restart(
    panel_page: PanelPage, box: Any
) -> None:
    hosts = box.env["CLIDE_ALLOWED_HOSTS"]
    banner = panel_page.panel.locator(".banner")
    try:
        box.write_env(CLIDE_ALLOWED_HOSTS="*.com")
        expect(banner).to_contain_text("would open every .com site")
        expect(panel_page.toggle_button).to_have_accessible_name("Firewall, needs attention")
        box.write_env(CLIDE_ALLOWED_HOSTS=hosts, CLIDE_FIREWALL="0")
        expect(banner).to_contain_text("to apply CLIDE_FIREWALL")
    finally:
        box.write_env(CLIDE_ALLOWED_HOSTS=hosts, CLIDE_FIREWALL=None)
    expect(banner).to_have_count(0)


@pytest.mark.slow
def test_services_summary_names_stopped_service(panel_page: PanelPage, box: Any) -> None:
    box.run_supervisorctl("stop", "approvals")
    try:
        expect(panel_page.get_section("Services").locator("summary")).to_contain_text(
            "approvals failing"
        )
    finally:
        box.run_supervisorctl("start", "approvals")
    expect(panel_page.get_section("Services").locator("summary")).to_contain_text("all healthy")


@pytest.mark.slow
def test_banner_reports_disabled_firewall(
    start_box: Any, open_panel_page: Callable[..., PanelPage]
) -> None:
    panel_page = open_panel_page(start_box({"CLIDE_FIREWALL": "0"}))
    expect(panel_page.panel.locator(".banner").first).to_contain_text("The firewall is off")
    expect(panel_page.toggle_button).to_contain_text("Firewall off")


@pytest.mark.slow
def test_relay_section_is_hidden_without_relay(panel_page: PanelPage) -> None:
    expect(panel_page.get_section("Traffic")).to_be_visible()
    expect(panel_page.get_section("Relay")).to_be_hidden()
