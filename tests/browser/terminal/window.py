"""Page object for the terminal tabs, menu and dialogs."""

import math
import re
import secrets
from contextlib import contextmanager

import httpx
from playwright.sync_api import expect

from tests.browser.terminal_page import ACTIVE_VIEW, TIMEOUT_MS, TerminalPage

DESKTOP = {"viewport": {"width": 1280, "height": 720}, "color_scheme": "dark"}
PHONE = {"viewport": {"width": 390, "height": 780}, "has_touch": True, "is_mobile": True}
SCROLLBAR_WIDTH_PX = 10
RECORD_LINKS_SCRIPT = "window.openedUrls = []; window.open = (url) => openedUrls.push(url);"


def call_api(box, session, method, path, **options):
    """Send an API request with the cookie, Origin and CSRF token of `session`."""
    headers = session | {"Origin": re.match("https://[^/]+", box.url)[0]}
    with httpx.Client(base_url=box.url, headers=headers, verify=False, timeout=30) as client:
        token = {"X-CSRF-Token": client.get("api/session").json()["csrf"]}
        return client.request(method, path, headers=token, **options)


def build_numbered_lines(count):
    return "".join(f"line {number}\n" for number in range(count))


class TerminalWindow(TerminalPage):
    def __init__(self, page, box):
        super().__init__(page)
        self.box = box
        self.tabs = page.get_by_role("tablist", name="Terminals").get_by_role("tab")
        self.dialog = page.locator("dialog.modal")
        self.size_notice = page.locator(f"{ACTIVE_VIEW} .size-notice")
        self.search_input = page.get_by_role("searchbox")
        self.match_count = page.locator(".match-count")
        self.sent_frames = []
        page.set_default_timeout(TIMEOUT_MS)
        page.add_init_script(RECORD_LINKS_SCRIPT)
        page.on(
            "websocket",
            lambda socket: socket.on("framesent", lambda frame: self.sent_frames.extend([frame])),
        )

    @property
    def opened_urls(self):
        return self.page.evaluate("openedUrls")

    @property
    def row_texts(self):
        return [text.replace("\xa0", " ").rstrip() for text in self.rows.all_text_contents()]

    def reload_page(self):
        self.page.reload()
        self.wait_until_attached()

    def reconnect_terminal(self):
        with self.page.expect_websocket(lambda websocket: "/ws/web-" in websocket.url):
            self.box.kill("ttyd")
        self.wait_until_attached()
        self.box.wait_until_healthy()

    def select_last_tab(self, tab_count=2):
        expect(self.tabs).to_have_count(tab_count)
        self.tabs.last.click()
        self.wait_until_attached()

    def get_session_name(self):
        return self.page.evaluate(
            "async () => (await (await fetch('api/terminals')).json()).terminals.at(-1).id"
        )

    def scroll_by_rows(self, row_count):
        """Turn the wheel by the height of `row_count` rows, which is negative for older output."""
        self.page.mouse.move(*self.get_point_in_row(5))
        height = self.rows.first.bounding_box()["height"]
        self.page.mouse.wheel(0, (row_count + math.copysign(0.01, row_count)) * height)

    def search_history(self, query, expected_status):
        if not self.search_input.is_visible():
            self.click_menu_item("Search the history")
        self.search_input.fill(query)
        expect(self.match_count).to_have_text(expected_status)

    def add_tab(self):
        expect(self.tabs.first).to_be_visible()
        initial_count = self.tabs.count()
        self.get_button("New terminal").click()
        expect(self.tabs).to_have_count(initial_count + 1)
        expect(self.page.locator(".terminal-view").last).not_to_have_attribute("inert", "")
        self.wait_for_prompt()

    def wait_for_prompt(self):
        return self.wait_for_row(r"clide /workspace \$")

    def get_button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def click_menu_item(self, item):
        self.get_button("Terminal menu").click()
        self.get_button(item).click()

    def click_dialog_button(self, action):
        self.dialog.get_by_role("button", name=action, exact=True).click()

    def rename_tab(self, name):
        self.click_menu_item("Rename…")
        self.dialog.get_by_role("textbox").fill(name)
        self.click_dialog_button("Rename")
        expect(self.tabs.filter(has_text=name)).to_be_visible()

    def wait_until(self, condition):
        """Poll `condition`. Unlike time.sleep, wait_for_timeout dispatches page events."""
        for _ in range(TIMEOUT_MS // 50):
            if result := condition():
                return result
            self.page.wait_for_timeout(50)
        raise AssertionError("\n".join(["Timed out. Terminal rows:", *self.rows.all_inner_texts()]))

    def print_text(self, text):
        """Clear the screen and print `text` unchanged."""
        name = f"{secrets.token_hex(4)}.output"
        (self.box.workspace / name).write_text(text)
        self.submit_command(f"clear; cat {name}; rm -f {name}")
        self.wait_until(lambda: not (self.box.workspace / name).exists())
        self.wait_for_prompt()

    def set_column_count(self, columns):
        width = self.page.locator(f"{ACTIVE_VIEW} .xterm-screen").bounding_box()["width"]
        cell_width = width / int(self.run_command("tput cols"))
        self.page.locator("#terminal-area").evaluate(
            "(area, width) => { area.style.width = `${width}px` }",
            (columns + 0.5) * cell_width + SCROLLBAR_WIDTH_PX,
        )
        self.wait_until(lambda: self.run_command("tput cols") == str(columns))

    def get_point_in_row(self, index):
        row = self.rows.nth(index).bounding_box()
        return row["x"] + 60, row["y"] + row["height"] / 2

    @contextmanager
    def capture_input(self, mode_sequence=""):
        """Yield a bytearray that, on exit, holds the input that a program received."""
        file, received = self.box.workspace / f"{secrets.token_hex(4)}.input", bytearray()
        self.submit_command(
            f"clear; stty raw -echo; printf '{mode_sequence}ready\\r\\n'; cat > {file.name}"
        )
        self.wait_for_row("ready")
        yield received
        self.page.keyboard.insert_text("§")
        self.wait_until(lambda: file.exists() and file.read_bytes().endswith("§".encode()))
        received += file.read_bytes().removesuffix("§".encode())
        file.unlink()

    def find_row_index(self, pattern):
        return self.wait_for_row(pattern).evaluate(
            "row => [...row.parentElement.children].indexOf(row)"
        )

    def click_link(self, row_index, **options):
        self.page.mouse.click(*self.get_point_in_row(row_index), **options)

    def drag_mouse(self, start, end):
        self.page.mouse.move(*start)
        self.page.mouse.down()
        self.page.mouse.move(*end, steps=5)
        self.page.mouse.up()

    def drag_touch(self, start, end, hold_ms=0, rest_ms=0):
        """Hold for `hold_ms`, move, and wait `rest_ms` before lifting, which prevents momentum."""
        cdp_session = self.page.context.new_cdp_session(self.page)

        def dispatch_touch(event_type, *points):
            touches = [{"x": x, "y": y} for x, y in points]
            cdp_session.send(
                "Input.dispatchTouchEvent", {"type": event_type, "touchPoints": touches}
            )

        dispatch_touch("touchStart", start)
        self.page.wait_for_timeout(hold_ms)
        for step in range(1, 11) if end != start else ():
            dispatch_touch(
                "touchMove", [a + (b - a) * step / 10 for a, b in zip(start, end, strict=True)]
            )
        self.page.wait_for_timeout(rest_ms)
        dispatch_touch("touchEnd")
