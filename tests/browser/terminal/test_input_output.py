"""Keyboard input, paste, selection and output rendering."""

import base64

import pytest
from playwright.sync_api import expect

from tests.browser.terminal_page import ACTIVE_VIEW

# Returns the rows of pixels in a PNG that have a pixel of the underscores' color.
FIND_RED_ROWS_SCRIPT = """async bytes => {
    const image = await createImageBitmap(new Blob([Uint8Array.from(bytes)]));
    const context = new OffscreenCanvas(image.width, image.height).getContext("2d");
    context.drawImage(image, 0, 0);
    return [...Array(image.height).keys()].filter(y => {
        const [red, green, blue] = context.getImageData(20, y, 1, 1).data;
        return red > 100 && green < 60 && blue < 120;
    });
}"""


def build_copy_sequence(text):
    return f"\x1b]52;c;{base64.b64encode(text.encode()).decode()}\a"


@pytest.mark.slow
def test_shift_enter_sends_escape_and_return_once(window):
    with window.capture_input() as received:
        for key in ("Shift+Enter", "a", "Enter", "Control+Alt+v"):
            window.page.keyboard.press(key)
    assert received == b"\x1b\ra\r\x16"


@pytest.mark.slow
def test_colors_widths_and_size_are_correct_after_bulk_output(window):
    socket_count, columns = window.socket_count, int(window.run_command("tput cols"))
    window.submit_command(
        r"seq 300000; printf '\e[38;2;1;200;3mtrue\e[m\n漢字🔑\e[1m|\e[m\nabcdef\e[1m|\e[m\n'"
    )
    expect(window.wait_for_row("true").locator("span").first).to_have_css("color", "rgb(1, 200, 3)")
    wide, narrow = (
        window.wait_for_row(rf"{text}\|").locator(".xterm-bold") for text in ("漢字🔑", "abcdef")
    )
    assert wide.bounding_box()["x"] == pytest.approx(narrow.bounding_box()["x"], abs=2)
    assert window.run_command("echo $COLORTERM") == "truecolor"
    window.page.set_viewport_size({"width": 700, "height": 500})
    window.wait_until(lambda: 60 < int(window.run_command("tput cols")) < columns)
    assert (window.socket_count, window.console_errors) == (socket_count, [])


@pytest.mark.slow
def test_long_paste_is_received_unchanged(window):
    text = "".join(f"{number} é漢🔑 {'x' * 60}\n" for number in range(3000)) + "🔑漢" * 10_000
    window.set_clipboard(text)
    with window.capture_input() as received:
        window.page.keyboard.press("Control+Shift+V")
    assert received.decode() == text.replace("\n", "\r")
    frames = [
        frame.decode(errors="replace") for frame in window.sent_frames if isinstance(frame, bytes)
    ]
    assert not any("\ufffd" in frame for frame in frames)


@pytest.mark.slow
def test_pasted_escape_cannot_end_bracketed_paste(window):
    window.set_clipboard("a\x1b[201~\nb")
    with window.capture_input(r"\e[?2004h") as received:
        window.page.keyboard.press("Control+v")
    assert received.decode() == "\x1b[200~a␛[201~\rb\x1b[201~"


def test_selection_is_copied_and_output_cannot_read_clipboard(window):
    window.print_text("sélect me\n")
    x, y = window.get_row_start("sélect me")
    window.drag_mouse((x, y), (x + 200, y))
    window.wait_until(lambda: window.get_clipboard() == "sélect me")

    window.print_text(f"{build_copy_sequence('written')}\x1b]0;injected\a")
    window.wait_until(lambda: window.get_clipboard() == "written")
    window.print_text(f"\x1bPtmux;\x1b{build_copy_sequence('wrapped')}\x1b\\")
    window.wait_until(lambda: window.get_clipboard() == "wrapped")
    window.set_clipboard("secret")
    with window.capture_input(r"\e]52;c;?\a") as received:
        pass
    assert base64.b64encode(b"secret") not in received
    assert not any(isinstance(frame, bytes) and b"\x1b]52" in frame for frame in window.sent_frames)
    assert "injected" not in window.page.title()


@pytest.mark.slow
def test_wrapped_line_is_copied_without_a_newline(window):
    line = "word " * 70 + "end"
    window.print_text(f"{line}\n")
    window.reload_page()
    window.page.mouse.click(*window.get_point_in_row(1), click_count=3)
    window.wait_until(lambda: window.get_clipboard() == line)
    window.set_clipboard("other")
    window.page.keyboard.press("Control+Shift+C")
    window.wait_until(lambda: window.get_clipboard() == line)


@pytest.mark.slow
def test_shift_selects_in_a_program_that_tracks_the_mouse(window):
    with window.capture_input(r"\e[?1002;1006h") as received:
        x, y = window.get_row_start("ready")
        window.page.keyboard.down("Shift")
        window.drag_mouse((x, y), (x + 200, y))
        window.page.keyboard.up("Shift")
        window.wait_until(lambda: window.get_clipboard() == "ready")
        window.page.mouse.click(x, y)
    assert received == b"\x1b[<0;1;1M\x1b[<0;1;1m"


@pytest.mark.slow
@pytest.mark.parametrize("scale", [1, 2])
def test_underscore_is_visible_above_a_colored_row(open_window, scale):
    window = open_window(device_scale_factor=scale)
    window.print_text("\x1b[38;2;255;0;0m__________\n\x1b[48;2;0;0;255m          \x1b[m\n")
    screenshot = window.page.locator(f"{ACTIVE_VIEW} .xterm-screen").screenshot()
    assert window.page.evaluate(FIND_RED_ROWS_SCRIPT, list(screenshot))


@pytest.mark.slow
def test_notification_sequences_mark_the_tab_but_progress_does_not(window):
    for sequence, is_notification in (
        (r"\e]9;4;1;50\a", False),
        (r"\e]9;Done\a", True),
        (r"\e]777;notify;Agent;Done\a", True),
    ):
        window.submit_command(
            f"clear; tmux wait-for ring; printf '{sequence}'; tmux wait-for -S rung"
        )
        window.tabs.first.click()
        window.submit_command("tmux wait-for -S ring")
        assert window.run_command("tmux wait-for rung; sleep 0.3; echo after") == "after"
        assert ("Bell" in window.tabs.last.text_content()) == is_notification
        window.tabs.last.click()


@pytest.mark.slow
def test_terminal_colors_match_theme(window):
    for scheme, color in (("dark", "rgb(223, 227, 234)"), ("light", "rgb(29, 34, 44)")):
        window.page.emulate_media(color_scheme=scheme)
        expect(window.rows.first).to_have_css("color", color)
    window.print_text("\x1b[7mreverse\x1b[m\n")
    expect(window.wait_for_row("reverse").locator("span").first).to_have_css(
        "color", "rgb(255, 255, 255)"
    )


@pytest.mark.slow
def test_flow_control_pauses_and_resumes_output(open_window):
    def serve_bulk_output(socket):
        commands = []

        def handle_message(message):
            if message[:1] in (b"5", b"2", b"3") and message[:1] not in commands:
                commands.append(message[:1])
                if commands == [b"5"]:
                    socket.send(b"0" + b"x" * 1_000_000)
                elif commands == [b"5", b"2", b"3"]:
                    socket.send(b"0\r\npaused and resumed")

        socket.on_message(handle_message)

    window = open_window(
        add_tab=False,
        before_load=lambda page: page.route_web_socket("**/ws/main", serve_bulk_output),
    )
    assert window.wait_for_row("paused and resumed").is_visible()


@pytest.mark.slow
def test_user_tmux_config_persists_across_restart(start_box, open_terminal_page):
    box = start_box({"CADDY_HOSTNAME": "127.0.0.1"})
    assert (
        open_terminal_page(box).run_command(
            "echo 'set -g mouse off' > ~/.tmux.conf; tmux show -gv mouse"
        )
        == "on"
    )
    box.run_compose("restart", "web")
    box.wait_until_healthy()
    assert open_terminal_page(box).run_command("tmux show -gv mouse") == "off"


@pytest.mark.slow
def test_output_cannot_write_clipboard_while_panel_has_focus(window):
    window.page.evaluate("navigator.clipboard.writeText('mine')")
    copy_command = rf"printf '\e]52;c;{base64.b64encode(b'late').decode()}\a'"
    window.submit_command(f"tmux wait-for copy; {copy_command}; echo sent")
    window.page.get_by_label("Entry to allow").click()
    assert window.box.run_as_agent("tmux wait-for -S copy").succeeded
    window.wait_for_row("sent")
    assert window.get_clipboard() == "mine"
