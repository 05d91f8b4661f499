import re

import pytest
from playwright.sync_api import expect

from tests.browser.terminal.window import build_numbered_lines

SPECIAL_QUERIES = ["-x $(touch pwned) #{pid} 'é\" a.*;", r"end\;", ";", "#(touch pwned)"]


RECORD_STATUSES_SCRIPT = """element => {
    window.statuses = new Set();
    new MutationObserver(() => statuses.add(element.textContent))
        .observe(element, {childList: true});
}"""


# Returns the text of the characters whose centers each highlight covers.
READ_HIGHLIGHTS_SCRIPT = """marks => marks.map(mark => {
    const {left, right, top, bottom} = mark.getBoundingClientRect();
    const rows = mark.closest(".xterm-screen").querySelector(".xterm-rows");
    const nodes = document.createTreeWalker(rows, NodeFilter.SHOW_TEXT);
    const range = new Range();
    let text = "";
    while (nodes.nextNode()) {
        for (const match of nodes.currentNode.data.matchAll(/./gu)) {
            range.setStart(nodes.currentNode, match.index);
            range.setEnd(nodes.currentNode, match.index + match[0].length);
            const box = range.getBoundingClientRect();
            const [x, y] = [box.x + box.width / 2, box.y + box.height / 2];
            if (left < x && x < right && top < y && y < bottom) text += match[0];
        }
    }
    return text;
})"""


def read_highlights(window):
    return window.page.locator(".search-highlights mark").evaluate_all(READ_HIGHLIGHTS_SCRIPT)


def build_history(*lines):
    filler = "".join(f"filler {number}\n" for number in range(300))
    return "".join(f"{line}\n{filler}" for line in lines)


@pytest.mark.slow
def test_search_finds_history_and_treats_query_as_literal(window):
    window.print_text(
        build_history("needle one", "needle two", *SPECIAL_QUERIES[:2], SPECIAL_QUERIES[3])
    )
    window.get_button("Search (Ctrl+Shift+F)").click()
    search_input, match_count = window.search_input, window.match_count
    search_input.fill("needle")
    window.wait_for_row("needle two.*")
    expect(match_count).to_have_text("2 of 2")
    window.get_button("Older match").click()
    window.wait_for_row("needle one.*")
    expect(match_count).to_have_text("1 of 2")
    window.get_button("Newer match").click()
    window.wait_for_row("needle two.*")
    for text in SPECIAL_QUERIES:
        search_input.fill("nowhere")
        expect(match_count).to_have_text("No matches")
        search_input.fill(text)
        expect(match_count).to_have_text("2 of 2" if text == ";" else "1 of 1")
        expect(window.rows.filter(has_text=text).first).to_be_visible()
    search_input.press("Escape")
    assert window.run_command("echo back") == "back"
    assert window.console_errors == []


@pytest.mark.slow
def test_search_on_touch_screen(phone_window):
    phone_window.print_text(build_history("needle", ""))
    phone_window.get_button("Terminal menu").tap()
    phone_window.get_button("Search the history").tap()
    phone_window.page.keyboard.insert_text("needle")
    phone_window.wait_for_row("needle.*")
    phone_window.search_history("l", "1,202 of 1,202")
    assert phone_window.match_count.evaluate("count => count.scrollWidth <= count.clientWidth")
    phone_window.get_button("Close the search").tap()
    assert phone_window.run_command("echo back") == "back"


@pytest.mark.slow
def test_search_covers_a_long_history_after_a_reload(window):
    window.print_text(f"Über alles\nüber uns\n{build_numbered_lines(45_000)}")
    window.reload_page()
    window.match_count.evaluate(RECORD_STATUSES_SCRIPT)
    window.search_history("über", "2 of 2")
    window.wait_for_row("über uns")
    assert "No matches" not in window.page.evaluate("[...statuses]")
    window.search_history("Über", "1 of 1")
    window.search_history("ÜBER", "No matches")
    window.search_history("line 44", "1,111 of 1,111")
    window.wait_for_row("line 44999")
    window.search_history("line 449", "111 of 111")


@pytest.mark.slow
def test_search_finds_a_match_across_rows_of_a_very_long_line(window):
    columns = int(window.run_command("tput cols"))
    window.print_text(f"{'.' * (columns * 3000 - 3)}needle{'.' * columns * 3000}\n")
    window.search_history("needle", "1 of 1")
    window.wait_for_row(r"\.+nee")
    window.wait_for_row(r"dle\.+")
    assert read_highlights(window) == ["nee", "dle"]


@pytest.mark.slow
def test_match_count_is_true_after_new_output_and_a_reconnect(window):
    window.print_text(f"needle\n{build_numbered_lines(3000)}")
    window.submit_command("tmux wait-for print; echo nee''dle")
    window.search_history("needle", "1 of 1")
    window.match_count.evaluate(RECORD_STATUSES_SCRIPT)
    window.box.run_as_agent("tmux wait-for -S print")
    expect(window.match_count).to_have_text("1 of 2")
    window.reconnect_terminal()
    window.box.run_as_agent(
        f"tmux send-keys -t {window.get_session_name()} 'echo nee\"\"dle' Enter"
    )
    expect(window.match_count).to_have_text("1 of 3")
    assert window.page.evaluate("[...statuses]") in (
        ["1 of 2", "1 of 3"],
        ["1 of 2", "Searching…", "1 of 3"],
    )
    window.wait_for_row("line 0")


def test_search_counts_and_highlights_the_newest_of_thousands_of_matches(window):
    window.print_text(build_numbered_lines(3000))
    window.search_history("line", "3,000 of 3,000")
    assert read_highlights(window) == ["line"] * (window.rows.count() - 1)
    window.search_input.press("Shift+Enter")
    expect(window.match_count).to_have_text("1 of 3,000")
    window.wait_for_row("line 0")
    window.search_input.press("Enter")
    window.search_input.press("Enter")
    expect(window.match_count).to_have_text("2,999 of 3,000")
    window.search_input.press("Escape")
    assert read_highlights(window) == []


@pytest.mark.slow
def test_match_count_grows_during_output_and_keeps_the_current_match(window):
    window.print_text(build_history("needle"))
    window.submit_command(
        "tmux wait-for print; for i in {1..900}; do echo nee''dle; sleep .05; done"
    )
    window.search_history("needle", "1 of 1")
    window.box.run_as_agent("tmux wait-for -S print")
    expect(window.match_count).to_have_text(re.compile(r"^1 of [2-9]\d$"))
    expect(window.rows.first).to_have_text("needle")


@pytest.mark.slow
def test_highlights_cover_wide_and_wrapped_text_in_a_full_screen_program(window):
    columns = int(window.run_command("tput cols"))
    window.print_text(f"\x1b[?1049h\x1b[Hİİ 漢👍 aaaa 字x\n{'.' * (columns - 3)}字字x\n")
    window.search_history("字x", "2 of 2")
    assert read_highlights(window) == ["字x", "字x"]
    window.search_history("字字", "1 of 1")
    assert read_highlights(window) == ["字", "字"]
    window.search_history("aa", "2 of 2")
    assert read_highlights(window) == ["aa", "aa"]


@pytest.mark.slow
def test_current_match_survives_a_change_of_height(window):
    window.print_text(build_history("needle one", "needle two"))
    window.search_history("needle", "2 of 2")
    row_count, size = window.rows.count(), window.page.viewport_size
    window.page.set_viewport_size(size | {"height": size["height"] - 200})
    window.wait_until(lambda: window.rows.count() < row_count - 5)
    window.get_button("Older match").click()
    expect(window.match_count).to_have_text("1 of 2")
