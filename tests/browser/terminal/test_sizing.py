"""A terminal that devices of different sizes show, and a tab with several windows."""

import pytest
from playwright.sync_api import expect

from tests.browser.terminal.window import PHONE, build_numbered_lines
from tests.browser.terminal_page import ACTIVE_VIEW
from tests.lab.host_terminal import run_cli_in_terminal

MARKUP = "<img src=x onerror=alert(1)>"


def get_cropped_edges(window):
    frame = window.page.locator(f"{ACTIVE_VIEW} .terminal-frame")
    return set(frame.get_attribute("data-cropped-edges").split())


def list_pane_sizes(box):
    return box.run_as_agent("tmux list-panes -aF '#S #{pane_width}x#{pane_height}'").stdout


def test_phone_that_only_looks_resizes_no_tab(window, open_window):
    rows, columns = window.run_command("stty size").split()
    window.print_text(f"{'edge':>{columns}}\n")
    initial_sizes = list_pane_sizes(window.box)
    phone = open_window(add_tab=False, **PHONE)
    phone.select_last_tab()
    expect(phone.size_notice).to_contain_text(f"Sized for another screen: {columns}\u00d7{rows}")
    assert list_pane_sizes(window.box) == initial_sizes
    expect(window.size_notice).to_be_hidden()

    expect(phone.rows.first).to_have_css("font-size", "9px")
    assert get_cropped_edges(phone) == {"right"}
    phone.drag_touch((380, 300), (10, 300), rest_ms=200)
    phone.wait_until(lambda: get_cropped_edges(phone) == {"left"})

    phone.get_button("Fit to this window").tap()
    expect(phone.size_notice).to_be_hidden()
    expect(phone.rows.first).to_have_css("font-size", "13px")
    expect(window.size_notice).to_contain_text(f"\u00d7{phone.rows.count()}")
    assert window.run_command("stty size") == f"{rows} {columns}"
    expect(window.size_notice).to_be_hidden()


@pytest.mark.slow
def test_keyboard_does_not_hide_the_prompt_of_a_larger_terminal(window, open_window):
    window.print_text(build_numbered_lines(100))
    phone = open_window(add_tab=False, **PHONE)
    phone.select_last_tab()
    phone.page.set_viewport_size({"width": 390, "height": 400})
    phone.wait_until(lambda: "top" in get_cropped_edges(phone))
    expect(phone.wait_for_prompt()).to_be_in_viewport(ratio=0.4)
    assert "bottom" not in get_cropped_edges(phone)
    assert phone.rows.count() == window.rows.count()


@pytest.mark.slow
def test_background_tab_stays_at_the_prompt_when_another_device_resizes_it(window, open_window):
    phone = open_window(add_tab=False, **PHONE)
    expect(phone.tabs).to_have_count(2)
    window.page.set_viewport_size({"width": 1280, "height": 400})
    window.print_text(build_numbered_lines(200))
    phone.select_last_tab()
    expect(phone.rows.first).to_have_css("font-size", "9px")
    phone.wait_for_prompt()
    assert phone.row_texts == window.row_texts


@pytest.mark.slow
def test_larger_host_terminal_is_scaled_and_not_cropped(window):
    attach_argv = ("exec", "tmux", "attach", "-t", window.get_session_name())
    with run_cli_in_terminal(window.box, *attach_argv) as host_terminal:
        host_terminal.wait_for_text("/workspace")
        host_terminal.type_text("printf '%150s\\n' edge\r")
        expect(window.size_notice).to_contain_text("150\u00d740")
        expect(window.wait_for_row(r"\s{146}edge")).to_be_in_viewport(ratio=1)
        expect(window.rows.last).to_be_in_viewport(ratio=1)
        assert get_cropped_edges(window) == set()


@pytest.mark.slow
def test_switcher_lists_windows_only_if_there_are_several(window):
    switcher = window.page.locator(ACTIVE_VIEW).get_by_role("group", name="Windows")
    window.print_text(build_numbered_lines(200))
    expect(switcher).to_be_hidden()
    session_name = window.get_session_name()
    window.box.run_as_agent(f"tmux new-window -t {session_name}: -n '{MARKUP}' 'echo second; cat'")
    window.wait_for_row("second")
    expect(switcher.get_by_role("button")).to_have_text(["0: shell", f"1: {MARKUP}"])
    expect(switcher.get_by_role("button", pressed=True)).to_have_text(f"1: {MARKUP}")
    x, y = window.get_row_start("second")
    window.drag_mouse((x, y), (x + 200, y))  # tmux draws this window, and copies by OSC 52.
    window.wait_until(lambda: window.get_clipboard().strip() == "second")

    switcher.get_by_role("button").first.click()
    window.wait_for_row("line 199")
    window.box.run_as_agent(f"tmux kill-window -t {session_name}:1")
    expect(switcher).to_be_hidden()
    assert window.run_command("echo back") == "back"
    expect(window.size_notice).to_be_hidden()
