"""Real full-screen programs and agents, with a reload while they run."""

import pytest
from playwright.sync_api import expect

from tests.browser.terminal.window import DESKTOP, TerminalWindow
from tests.lab import agents

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def keyed_box(open_checkout):
    keys = {"ANTHROPIC_API_KEY": "sk-ant-api03-canary", "OPENAI_API_KEY": "sk-proj-canary"}
    with open_checkout(keys) as checkout:
        yield checkout.up()


@pytest.mark.parametrize(
    ("editor", "start_keys", "save_keys"),
    [("vi", ["i"], ["Escape", *":wq", "Enter"]), ("nano", [], ["Control+s", "Control+x"])],
)
def test_editor_keeps_its_screen_and_keys_after_a_reload(window, editor, start_keys, save_keys):
    window.print_text("before the editor\n")
    window.submit_command(f"printf 'one\\ntwo\\n' >/tmp/edited; {editor} /tmp/edited")
    window.wait_for_row("two")
    row_texts = window.row_texts[:-3]  # The status lines can change.
    window.reload_page()
    assert window.row_texts[:-3] == row_texts
    for key in ("ArrowDown", *start_keys, "x", *save_keys):
        window.page.keyboard.press(key)
    window.wait_for_prompt()
    window.wait_for_row("before the editor")
    assert window.run_command("xargs </tmp/edited") == "one xtwo"


def test_git_log_pages_after_a_reload(window):
    commit = "git -c user.name=a -c user.email=a@a.test commit -q --allow-empty -m"
    window.submit_command(
        f"cd $(mktemp -d); git init -q; for n in $(seq 60); do {commit} subject$n; done;"
        " clear; git log --format=%s; cd /workspace"
    )
    window.wait_for_row(":")
    row_texts = window.row_texts
    window.reload_page()
    assert window.row_texts == row_texts
    window.page.keyboard.press("Space")
    window.wait_for_row("subject1")
    window.page.keyboard.press("q")
    window.wait_for_prompt()
    window.scroll_by_rows(-100)
    expect(window.rows.first).to_have_text("subject60")


def test_top_keeps_updating_after_a_reload(window):
    window.submit_command("top -d 0.5")
    window.wait_for_row("top - .*")
    window.reload_page()
    expect(window.rows.first).not_to_have_text(window.wait_for_row("top - .*").text_content())
    expect(window.rows.nth(6)).to_contain_text("COMMAND")
    window.page.keyboard.press("q")
    window.wait_for_prompt()


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_link_that_an_agent_wraps_opens_whole(new_page, keyed_box, agent):
    window = TerminalWindow(new_page(keyed_box.user, keyed_box.password), keyed_box)
    window.page.set_viewport_size(DESKTOP["viewport"])
    window.page.goto(keyed_box.url)
    window.add_tab()
    url = f"https://a.example/{'q1' * 100}/tail"
    window.submit_command(agent)
    window.wait_for_row(f".*{agents.PROMPTS[agent]}.*")
    window.page.keyboard.insert_text(agents.format_reply(f"See {url} for more."))
    window.wait_for_row(r".*\]")
    window.page.wait_for_timeout(500)  # Codex takes an immediate Enter for a part of a paste.
    window.page.keyboard.press("Enter")
    window.wait_for_row(".*for more.*")

    for row_pattern in (".*https://a.example/.*", ".*/tail.*"):
        window.click_link(window.find_row_index(row_pattern))
    assert window.opened_urls == [url, url]
    window.reload_page()
    window.click_link(window.find_row_index(".*https://a.example/.*"))
    assert window.opened_urls == [url]
    window.page.keyboard.type("still typing")
    window.wait_for_row(".*still typing.*")
    assert not any("Failed to open" in text for text in window.row_texts)
    assert window.console_errors == []
