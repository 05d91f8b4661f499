import json
import re

import pytest
from playwright.sync_api import expect

from tests.browser.terminal.window import PHONE, build_numbered_lines

OPEN_SOCKET_SCRIPT = """path => new Promise(resolve => {
    const socket = new WebSocket(new URL(path, location.href.replace("http", "ws")), "tty");
    socket.onerror = () => resolve("refused");
    socket.onopen = () => {
        ['{"columns":9,"rows":9}', '1{"columns":9,"rows":9}', "0touch forced\\r"].forEach(
            message => socket.send(message));
        socket.onmessage = () => resolve("open");
    };
})"""


@pytest.mark.parametrize(
    ("watcher_login", "role"), [("viewer",) * 2, ("operator",) * 2], indirect=["watcher_login"]
)
@pytest.mark.slow
def test_terminal_is_private_until_shared_read_only(window, open_window, watcher_login, role):
    window.rename_tab("build")
    path, columns = (
        "ws/" + window.get_session_name(),
        window.run_command("tput cols"),
    )
    other_window = open_window(
        login=watcher_login, add_tab=False, viewport={"width": 700, "height": 500}
    )
    own_tab_names = ["shell 1"] if role == "operator" else []
    expect(other_window.tabs).to_have_text(own_tab_names)
    assert other_window.page.evaluate(OPEN_SOCKET_SCRIPT, path) == "refused"
    other_window.wait_until(lambda: "403" in json.dumps(other_window.console_errors))

    window.click_menu_item("Share read-only")
    other_window.tabs.filter(has_text=f"{window.box.user}: build").click()
    window.print_text("seen by both\n")
    other_window.wait_for_row("seen by both")
    other_window.submit_command("touch forced")
    assert other_window.page.evaluate(OPEN_SOCKET_SCRIPT, path) == "open"
    assert window.run_command("sleep 0.3; ls forced 2>/dev/null; tput cols") == columns

    window.click_menu_item("Stop sharing")
    expect(other_window.tabs).to_have_text(own_tab_names)
    assert other_window.page.evaluate(OPEN_SOCKET_SCRIPT, path) == "refused"
    if own_tab_names:
        other_window.wait_for_prompt()
        other_window.submit_command("exit")
        expect(other_window.tabs).to_have_count(0)


@pytest.mark.slow
def test_watcher_scrolls_and_searches_without_moving_the_owner(window, open_window, watcher_login):
    window.print_text(build_numbered_lines(3000))
    window.click_menu_item("Share read-only")
    owner_rows = window.row_texts
    watcher = open_window(login=watcher_login, add_tab=False, **PHONE)
    watcher.wait_for_prompt()
    expect(watcher.size_notice).to_have_text(
        re.compile(rf"The owner's size: \d+\u00d7{len(owner_rows)}$")
    )
    watcher.search_history("line 7", "111 of 111")
    watcher.wait_for_row("line 799")
    assert window.row_texts == owner_rows
    expect(window.size_notice).to_be_hidden()
