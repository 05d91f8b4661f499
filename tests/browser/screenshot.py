"""Generates docs/panel.png: `python -m pytest tests/browser/screenshot.py`.

Claude Code is real, and the lab serves a fake of its API. Debian's fonts-inter,
fonts-jetbrains-mono and fonts-symbola reproduce the fonts, and pngquant must be on PATH.
"""

import shlex
import subprocess
from typing import Any

from playwright.sync_api import Browser, expect

from tests.browser.panel.panel_page import API_KEY, PanelPage
from tests.browser.terminal_page import TerminalPage
from tests.paths import PROJECT

SCREENSHOT_PATH = PROJECT / "docs/panel.png"
AGENT_COMMANDS = (
    "RUN[curl -sS -o /dev/null -w '%{http_code}' https://api.github.com/]",
    "RUN[curl -sS https://docs.python.org/3/]",
    "RUN[clide request api.stripe.com --reason 'The checkout tests call the test-mode API.']",
)


def test_generate_readme_screenshot(browser: Browser, start_box: Any) -> None:
    box = start_box({"ANTHROPIC_API_KEY": API_KEY})
    box.run_as_agent(f"echo {shlex.quote(' '.join(AGENT_COMMANDS))} > TASK.md")
    with browser.new_context(
        http_credentials={"username": box.user, "password": box.password},
        viewport={"width": 1180, "height": 664},
        device_scale_factor=2,
        color_scheme="dark",
    ) as context:
        panel_page = PanelPage(TerminalPage(context.new_page()))
        panel_page.page.goto(box.url)
        panel_page.terminal.wait_until_attached()
        panel_page.terminal.submit_command(
            "clear; claude --verbose 'Add the checkout that @TASK.md describes'"
        )
        panel_page.get_button(panel_page.get_row("Requests", "api.stripe.com"), "Always").wait_for()
        expect(panel_page.get_row("Blocked", "docs.python.org")).to_be_visible()
        expect(panel_page.get_row("Traffic", "api.github.com")).to_be_visible()
        screenshot = panel_page.page.screenshot(animations="disabled")
    compressed = subprocess.run(
        ["pngquant", "--nofs", "-"], input=screenshot, capture_output=True, check=True
    )
    SCREENSHOT_PATH.write_bytes(compressed.stdout)
