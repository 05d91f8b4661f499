"""Each browser's own scrollback, and the wheel and swipes in full-screen programs."""

import pytest
from playwright.sync_api import expect

from tests.browser.terminal.window import PHONE, build_numbered_lines

# Records the first visible row of every frame.
RECORD_FRAMES_SCRIPT = """() => {
    window.firstRowTexts = new Set();
    const recordFrame = () => {
        const rows = [...document.querySelectorAll(".terminal-view:not([inert]) .xterm-rows")]
            .find(element => element.checkVisibility({visibilityProperty: true}));
        firstRowTexts.add(rows?.firstChild.textContent.trim());
    };
    const scheduleRecording = () => requestAnimationFrame(() => {
        // A task that is queued during a frame runs after it is painted.
        const channel = new MessageChannel();
        channel.port1.onmessage = () => { recordFrame(); scheduleRecording(); };
        channel.port2.postMessage(null);
    });
    scheduleRecording();
}"""


def get_first_number(window):
    return int(window.row_texts[0].removeprefix("line "))


def scroll_to_number(window, number):
    window.scroll_by_rows(number - get_first_number(window))
    expect(window.rows.first).to_have_text(f"line {number}")


@pytest.mark.slow
def test_scrolling_on_one_device_loses_no_input_of_another(window, open_window):
    window.print_text(build_numbered_lines(200))
    phone = open_window(add_tab=False, **PHONE)
    phone.select_last_tab()
    phone.wait_for_row("line 199")
    phone.drag_touch((150, 200), (150, 600), rest_ms=200)
    phone.wait_until(lambda: "line 199" not in phone.row_texts)
    phone_rows = phone.row_texts

    window.page.keyboard.type("echo x > c.out\n")
    assert window.run_command("cat c.out; rm c.out") == "x"
    assert "line 199" in window.row_texts
    assert phone.row_texts == phone_rows


@pytest.mark.slow
def test_wheel_scrolls_history_and_typing_returns_to_the_prompt(window):
    window.print_text(build_numbered_lines(200))
    scroll_to_number(window, 100)
    window.page.keyboard.type("echo quite back\n")
    assert window.wait_for_row("quite back").is_visible()


@pytest.mark.slow
def test_omitted_history_loads_without_moving_the_reader(window):
    window.print_text(build_numbered_lines(50_000))
    window.reload_page()
    initial_number = get_first_number(window)
    assert b"6" not in window.sent_frames
    window.page.evaluate(RECORD_FRAMES_SCRIPT)
    scroll_to_number(window, 49_100)
    window.wait_until(lambda: b"6" in window.sent_frames)
    slider = window.page.locator(".terminal-view:not([inert]) .scrollbar.vertical .slider")
    window.wait_until(lambda: slider.evaluate("element => element.offsetTop") > 400)
    window.wait_until_attached()
    first_row_texts = set(window.page.evaluate("[...firstRowTexts]"))
    assert first_row_texts - {f"line {initial_number}"} == {"line 49100"}
    scroll_to_number(window, 0)


@pytest.mark.slow
def test_reader_keeps_position_through_output_reconnect_and_resize(window):
    window.print_text("wide " * 2000 + f"\n{build_numbered_lines(5000)}")
    window.submit_command("echo ready; tmux wait-for print; seq 500; tmux wait-for -S printed")
    window.wait_for_row("ready")
    scroll_to_number(window, 1234)
    assert window.box.run_as_agent("tmux wait-for -S print; tmux wait-for printed").succeeded
    window.reconnect_terminal()
    expect(window.rows.first).to_have_text("line 1234")
    window.page.set_viewport_size({"width": 1000, "height": 500})
    window.wait_until(lambda: window.rows.count() < 30)
    expect(window.rows.first).to_have_text("line 1234")
    scroll_to_number(window, 1230)
    assert window.run_command("echo back") == "back"


@pytest.mark.slow
def test_select_all_includes_omitted_history(window):
    lines = build_numbered_lines(3000)
    window.print_text(lines)
    window.reload_page()
    window.page.keyboard.press("Control+Shift+A")
    window.wait_until(
        lambda: window.page.keyboard.press("Control+Shift+C") or lines in window.get_clipboard()
    )
    assert window.get_clipboard().startswith(lines)


@pytest.mark.slow
def test_replayed_output_neither_rings_nor_copies(open_window):
    sockets = []
    effects = b"0\a\x1b]9;Done\a\x1b]52;c;cmVwbGF5\a"

    def send_snapshot(text):
        for message in (b'5{"omitted_lines":0}', effects + text, b"6"):
            sockets[0].send(message)

    def accept_socket(socket):
        socket.on_message(lambda _: socket.send(b"4"))
        sockets.append(socket)

    window = open_window(
        before_load=lambda page: page.route_web_socket("**/ws/main", accept_socket)
    )
    window.set_clipboard("mine")
    send_snapshot(b"in the background")
    assert window.run_command("echo after") == "after"
    expect(window.tabs.first).to_have_text("main")
    sockets[0].send(effects)
    expect(window.tabs.first).to_contain_text("Bell")

    window.tabs.first.click()
    window.page.keyboard.press("a")
    send_snapshot(b"in the foreground")
    window.wait_for_row("in the foreground")
    assert window.get_clipboard() == "mine"
    sockets[0].send(effects)
    window.wait_until(lambda: window.get_clipboard() == "replay")


def test_wheel_scrolls_less_also_after_a_reload(window):
    window.submit_command("seq -f 'line %g' 500 | less")
    window.wait_for_row(":")
    scroll_to_number(window, 21)
    window.reload_page()
    scroll_to_number(window, 16)
    window.page.keyboard.press("q")
    window.wait_for_prompt()


@pytest.mark.slow
def test_swipe_scrolls_less(phone_window):
    phone_window.submit_command("seq -f 'line %g' 500 | less")
    row_height = phone_window.wait_for_row(":").bounding_box()["height"]
    phone_window.drag_touch((150, 500), (150, 500 - 10.5 * row_height), rest_ms=200)
    expect(phone_window.rows.first).to_have_text("line 11")


@pytest.mark.slow
def test_wheel_and_swipe_become_reports_if_the_mouse_is_tracked(phone_window):
    with phone_window.capture_input(r"\e[?1049;1000;1006h\e[H") as received:
        x, y = phone_window.get_row_start("ready")
        phone_window.page.mouse.move(x, y)
        phone_window.page.mouse.wheel(0, 100)
        row_height = phone_window.rows.first.bounding_box()["height"]
        phone_window.drag_touch((x, y), (x, y + 3.5 * row_height), rest_ms=200)
    assert received == b"\x1b[<65;1;1M" + b"\x1b[<64;1;1M" * 3


@pytest.mark.slow
def test_background_tab_drops_old_rows_and_loads_them_again(window):
    window.print_text(build_numbered_lines(5000))
    scroll_to_number(window, 100)
    window.tabs.first.click()
    window.select_last_tab()
    expect(window.rows.first).to_have_text("line 100")
    assert b"6" not in window.sent_frames

    assert window.run_command("echo back") == "back"
    window.tabs.first.click()
    window.select_last_tab()
    window.wait_for_row("line 4999")
    scroll_to_number(window, 4900)
    window.search_history("line", "5,000 of 5,000")
    assert b"6" in window.sent_frames


@pytest.mark.slow
def test_rows_that_a_narrow_grid_trimmed_load_again(window):
    columns = int(window.run_command("tput cols"))
    window.print_text("needle\n" + f"{'x' * 41}\n" * 26_000)
    window.set_column_count(40)
    window.set_column_count(columns)
    window.search_history("needle", "1 of 1")


@pytest.mark.slow
def test_ctrl_c_skips_a_flood_and_keeps_its_history(window):
    # A slow device: the emulator cannot keep up.
    devtools = window.page.context.new_cdp_session(window.page)
    devtools.send("Emulation.setCPUThrottlingRate", {"rate": 4})
    window.submit_command("seq 999999999")
    window.wait_until(lambda: b"2" in window.sent_frames)  # The page has paused the output.
    window.page.keyboard.press("Control+c")
    devtools.send("Emulation.setCPUThrottlingRate", {"rate": 1})
    window.wait_for_prompt()
    assert b"8" in window.sent_frames
    last_number = int([row for row in window.row_texts if row.strip().isdigit()][-2])
    window.search_history(str(last_number - 40_000), "1 of 1")
