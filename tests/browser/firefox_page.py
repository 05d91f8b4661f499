"""Page object for Firefox, which fills in the browser's own password dialog."""

import re
import secrets
from collections.abc import Callable
from typing import Any

from marionette_driver import errors
from marionette_driver.by import By
from marionette_driver.keys import Keys
from marionette_driver.marionette import Marionette

from clide.host.verify.waiting import wait_until
from tests.browser.terminal_page import ACTIVE_VIEW

# WebDriver has no command for a dialog with two fields. `clidePrompts.answers` is a queue of
# [user, password], and the dialog is cancelled while it is empty.
ANSWER_PROMPTS_SCRIPT = """
const prompts = window.clidePrompts = {count: 0, answers: []};
Services.obs.addObserver(dialogWindow => window.setTimeout(() => {
    const find = selector => dialogWindow.document.querySelector(selector);
    const answer = prompts.answers.shift();
    prompts.count += 1;
    if (answer) [find("#loginTextbox").value, find("#password1Textbox").value] = answer;
    find("dialog")[answer ? "acceptDialog" : "cancelDialog"]();
}), "common-dialog-loaded");
"""
VISIBLE_TEXTS_SCRIPT = """return [...document.querySelectorAll(arguments[0])]
    .filter(node => node.checkVisibility()).map(node => node.textContent)"""


class FirefoxPage:
    def __init__(self, driver: Marionette) -> None:
        self.driver = driver
        self._run_chrome_script(ANSWER_PROMPTS_SCRIPT)

    def _run_chrome_script(self, script: str, *arguments: object) -> Any:
        with self.driver.using_context("chrome"):
            return self.driver.execute_script(script, arguments, sandbox="system")

    @property
    def prompt_count(self) -> int:
        return int(self._run_chrome_script("return window.clidePrompts.count"))

    def _expect_prompts(self, *answers: tuple[str, str]) -> None:
        script = "Object.assign(window.clidePrompts, {count: 0, answers: arguments[0]})"
        self._run_chrome_script(script, [list(answer) for answer in answers])

    def get_texts(self, selector: str) -> list[str]:
        """Return the text of each visible match, or nothing during a prompt or a navigation."""
        try:
            texts = self.driver.execute_script(VISIBLE_TEXTS_SCRIPT, [selector])
        except (errors.UnexpectedAlertOpen, errors.JavascriptException):
            return []
        return [text.replace("\xa0", " ").strip() for text in texts or []]

    def wait_for_text(self, selector: str, pattern: str) -> re.Match[str]:
        def find_match() -> re.Match[str] | None:
            matches = (re.fullmatch(pattern, text) for text in self.get_texts(selector))
            return next(filter(None, matches), None)

        return wait_until(find_match)

    def wait_for_row(self, pattern: str) -> re.Match[str]:
        return self.wait_for_text(f"{ACTIVE_VIEW} .xterm-screen > .xterm-rows > div", pattern)

    def click(self, selector: str) -> None:
        self.driver.find_element(By.CSS_SELECTOR, selector).click()

    def type_keys(self, *keys: str) -> None:
        self.driver.find_element(By.CSS_SELECTOR, f"{ACTIVE_VIEW} textarea").send_keys(*keys)

    def run_command(self, command: str) -> str:
        """Type a command that prints one short line, and return that line."""
        marker = secrets.token_hex(4)
        self.wait_for_row(r".*\$")
        self.type_keys(f'echo "{marker}"="$({command})"', Keys.ENTER)
        return self.wait_for_row(f"{marker}=(.*)")[1]

    def open_url(self, url: str) -> None:
        """Start a navigation. The current document is emptied, so that no wait matches it."""
        self._clear_document()
        self.driver.navigate(url)

    def reload(self) -> None:
        """Reload as a user does. Unlike WebDriver's refresh, that resets the prompt limit."""
        self._clear_document()
        self._run_chrome_script("window.BrowserCommands.reload()")

    def follow_link(self) -> None:
        link = self.driver.find_element(By.CSS_SELECTOR, "a")
        self.driver.execute_script("document.body.replaceChildren(arguments[0])", [link])
        link.click()

    def _clear_document(self) -> None:
        self.driver.execute_script("document.body?.replaceChildren()")

    def submit_login(self, navigate: Callable[[], object], *answers: tuple[str, str]) -> None:
        """Assert that `navigate` prompts once for each of `answers`, and the last is accepted."""
        self._expect_prompts(*answers)
        navigate()
        self.wait_for_text("#log-out", "Log out")
        assert self.prompt_count == len(answers)

    def assert_login_required(self, navigate: Callable[[], object]) -> None:
        """Assert that `navigate` prompts once, and that cancelling creates no session."""
        self._expect_prompts()
        previous_cookies = self._get_session_cookies()  # One outlasts a restart of the box.
        navigate()
        self.wait_for_text("p", r"Log in with your name and password\.")
        assert self.prompt_count == 1
        assert self._get_session_cookies() <= previous_cookies

    def _get_session_cookies(self) -> set[str]:
        cookies = self.driver.get_cookies()
        return {cookie["value"] for cookie in cookies if "mark" not in cookie["name"]}

    def click_log_in(self) -> None:
        self.click("#log-in")

    def submit_logout(self) -> None:
        self.click("#log-out")
        self.wait_for_text("#logged-out h1", "Logged out")
