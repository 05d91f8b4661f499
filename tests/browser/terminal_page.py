"""Page object for the active terminal."""

import re
import secrets

from playwright.sync_api import Locator, Page, expect

TIMEOUT_MS = 30_000
ACTIVE_VIEW = ".terminal-view:not([inert])"


class TerminalPage:
    def __init__(self, page: Page) -> None:
        self.page = page
        self.rows = page.locator(f"{ACTIVE_VIEW} .xterm-screen > .xterm-rows > div")
        self.status = page.get_by_role("status")
        self.connection_status = page.locator(f"{ACTIVE_VIEW} .connection-status")
        self.console_errors: list[str] = []
        self.socket_count = 0
        # Chromium reports a Content Security Policy violation as a console error.
        page.on("console", lambda message: self._record_console_error(message.type, message.text))
        page.on("pageerror", lambda error: self._record_console_error("error", error.message))
        page.on("websocket", lambda socket: self._count_socket(socket.url))

    def _record_console_error(self, level: str, text: str) -> None:
        if level == "error":
            self.console_errors.append(text)

    def _count_socket(self, url: str) -> None:
        self.socket_count += "/ws/" in url

    def wait_until_attached(self) -> None:
        expect(self.rows.filter(has_text=re.compile(r"\S")).first).to_be_visible()
        expect(self.connection_status).to_be_hidden()

    def submit_command(self, command: str) -> None:
        self.page.keyboard.insert_text(command)
        self.page.keyboard.press("Enter")

    def wait_for_row(self, pattern: str) -> Locator:
        """Return the last row whose whole text matches `pattern`."""
        row = self.rows.filter(has_text=re.compile(rf"^{pattern}\s*$")).last
        expect(row).to_be_visible()
        return row

    def run_command(self, command: str) -> str:
        """Run a command that prints one short line, and return that line."""
        marker = secrets.token_hex(4)
        self.submit_command(f"""printf '\\n{marker}<%s>\\n' "$({command})" """)
        return self.wait_for_row(f"{marker}<.*>").inner_text().strip()[len(marker) + 1 : -1]

    def get_row_start(self, pattern: str) -> tuple[float, float]:
        """Return a point in the first character of the row that matches `pattern`."""
        row = self.wait_for_row(pattern).bounding_box()
        assert row
        return row["x"] + 2, row["y"] + row["height"] / 2

    def click_row(self, pattern: str) -> None:
        x, y = self.get_row_start(pattern)
        self.page.mouse.move(x + 40, y, steps=4)
        self.page.mouse.click(x + 40, y)

    def get_clipboard(self) -> str:
        return str(self.page.evaluate("navigator.clipboard.readText()"))

    def set_clipboard(self, text: str) -> None:
        self.page.evaluate("text => navigator.clipboard.writeText(text)", text)
