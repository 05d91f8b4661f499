import pytest
from playwright.sync_api import expect

from tests.browser.terminal.window import build_numbered_lines

KEY_SEQUENCES = {
    "Esc": b"\x1b",
    "Ctrl+C": b"\x03",
    "Tab": b"\t",
    "Shift+Tab": b"\x1b[Z",
    "Left": b"\x1b[D",
    "Down": b"\x1b[B",
    "Up": b"\x1b[A",
    "Right": b"\x1b[C",
    "Shift+Enter": b"\x1b\r",
}


@pytest.mark.slow
def test_key_bar_sends_sequences_and_does_not_cover_prompt(phone_window):
    phone_window.print_text("line\n" * 100)
    phone_window.page.set_viewport_size({"width": 390, "height": 400})
    phone_window.wait_until(lambda: phone_window.rows.count() < 25)
    prompt_bounds, key_bounds = (
        phone_window.wait_for_prompt().bounding_box(),
        phone_window.get_button("Shift+Enter").bounding_box(),
    )
    assert (
        prompt_bounds["y"] + prompt_bounds["height"]
        <= key_bounds["y"]
        <= 400 - key_bounds["height"]
    )
    assert key_bounds["x"] + key_bounds["width"] <= 390

    with phone_window.capture_input() as received:
        for name in (*KEY_SEQUENCES, "Ctrl"):
            phone_window.get_button(name).tap()
        phone_window.page.keyboard.type("dd")
    assert received == b"".join(KEY_SEQUENCES.values()) + b"\x04d"


@pytest.mark.slow
def test_swipe_scrolls_history_and_long_press_selects(phone_window):
    phone_window.print_text(build_numbered_lines(200))
    first_number = int(phone_window.row_texts[0].removeprefix("line "))
    row_height = phone_window.rows.first.bounding_box()["height"]
    phone_window.drag_touch((150, 150), (150, 150 + 20.5 * row_height), rest_ms=200)
    expect(phone_window.rows.first).to_have_text(f"line {first_number - 20}")

    x, y = phone_window.get_row_start(f"line {first_number - 10}")
    phone_window.drag_touch((x, y), (x + 200, y + row_height), hold_ms=800)
    expected_text = f"line {first_number - 10}\nline {first_number - 9}"
    assert phone_window.wait_until(lambda: phone_window.get_clipboard() == expected_text)


@pytest.mark.slow
def test_fling_keeps_scrolling_until_a_key_is_typed(phone_window):
    phone_window.print_text(build_numbered_lines(2000))
    # Events from one script have no delay between them, however busy the host is.
    phone_window.rows.first.evaluate(
        """row => {
            for (const [type, clientY] of [["down", 150], ["move", 250], ["up", 250]])
                row.dispatchEvent(new PointerEvent(`pointer${type}`,
                    {pointerType: "touch", isPrimary: true, clientX: 150, clientY, bubbles: true}));
        }"""
    )
    phone_window.wait_until(lambda: int(phone_window.row_texts[0].removeprefix("line ")) < 1900)
    assert phone_window.run_command("sleep 0.3; echo back") == "back"
