"""Page object for the firewall panel."""

import re
import secrets
import shlex
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from playwright.sync_api import Locator, expect

from tests.browser.terminal_page import TerminalPage

DESKTOP = {"viewport": {"width": 1280, "height": 800}}
PHONE = {"viewport": {"width": 360, "height": 740}, "has_touch": True, "is_mobile": True}
FOCUS_SHORTCUT = "Control+Shift+Period"
API_KEY = "sk-ant-api03-canary-of-the-panel"

_CALL_API_SCRIPT = """async ([path, body]) => {
    const { csrf } = await (await fetch("api/session")).json();
    const headers = { "X-CSRF-Token": csrf, "Content-Type": "application/json" };
    const response = await fetch(
        path, body ? { method: "POST", headers, body: JSON.stringify(body) } : {});
    return response.status === 204 ? null : response.json();
}"""


class PanelPage:
    def __init__(self, terminal: TerminalPage) -> None:
        self.terminal, self.page = terminal, terminal.page
        self.panel = self.page.locator("#panel")
        self.notice = self.page.locator("#notice")
        self.toggle_button = self.page.locator("#panel-toggle")
        self.stream_status = self.panel.locator(".stream-status")
        self.focused_terminal = self.page.locator(".xterm-helper-textarea:focus")

    def get_section(self, title: str) -> Locator:
        return self.panel.get_by_role("region", name=title)

    def get_row(self, title: str, name: str) -> Locator:
        name_locator = self.page.locator(".name", has_text=re.compile(f"^{re.escape(name)}$"))
        return self.get_section(title).locator("li:not(.group)", has=name_locator)

    def get_button(self, parent: Locator, label: str) -> Locator:
        """Return a locator that matches the button only once the click guard accepts clicks."""
        clickable = self.page.locator(":not(.recently-moved)")
        return parent.get_by_role("button", name=label).and_(clickable)

    def click_button(self, parent: Locator, label: str) -> None:
        """Click, then move the mouse out of the panel to unlock its layout."""
        self.get_button(parent, label).click()
        self.page.mouse.move(100, 300)

    def press_tab_until_focused(self, target: Locator, key: str = "Tab") -> None:
        expect(target).to_be_visible()
        for _ in range(60):
            self.page.keyboard.press(key)
            if target.evaluate("node => node === document.activeElement"):
                return
        raise AssertionError(f"{key} never reached {target}")

    def call_api(self, path: str, body: dict[str, Any] | None = None) -> Any:
        """Send a GET request, or a POST request with `body`, and return the response's JSON."""
        return self.page.evaluate(_CALL_API_SCRIPT, [path, body])

    def reset_state(self) -> None:
        view = self.call_api("api/panel")
        for request in view["requests"]:
            self.call_api(f"api/requests/{request['id']}/decline", {})
        for row in view["entries"]:
            if row["origin"] == "grant":
                self.call_api("api/revoke", {"entry": row["entry"]})
        for row in self.call_api("api/panel")["blocked"]:
            self.call_api("api/dismiss", {"id": row["id"]})


def create_unique_host_name() -> str:
    return f"n{secrets.token_hex(4)}.test"


def trigger_dns_denial(box: Any, name: str | None = None) -> str:
    name = name or create_unique_host_name()
    assert box.run_as_agent(f"getent ahostsv4 {name}.").failed
    return name


@contextmanager
def run_access_request(box: Any, entry: str, reason: str) -> Iterator["subprocess.Popen[str]"]:
    """Run `clide request` as the agent. The process blocks until the request is decided."""
    command = shlex.join(["clide", "request", entry, f"--reason={reason}"])
    argv = ["docker", "exec", f"{box.name}-web-1", "clide-enter", "bash", "-c", command]
    with subprocess.Popen(
        argv, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as request_process:
        try:
            yield request_process
        finally:
            request_process.kill()
