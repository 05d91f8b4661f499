import unicodedata

import pytest
from playwright.sync_api import expect

from tests.browser.terminal_page import ACTIVE_VIEW

UPLOAD_DIRECTORY = "/var/lib/clide/uploads"
DROP_FILE_SCRIPT = """(target, [name, size]) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File(["x".repeat(size)], name));
    target.dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true, cancelable: true}));
}"""
COPY_IMAGE_SCRIPT = """async () => {
    const canvas = new OffscreenCanvas(8, 8);
    canvas.getContext("2d");
    const item = new ClipboardItem({"image/png": await canvas.convertToBlob()});
    await navigator.clipboard.write([item]);
}"""


class TerminalSocketGate:
    """Disconnects the page's terminals, while its API calls keep working."""

    def __init__(self):
        self.is_open, self._routes = True, []

    def install(self, page):
        page.route_web_socket("**/ws/*", self._handle_socket)

    def disconnect(self):
        self.is_open = False
        for route in self._routes:
            route.close()

    def _handle_socket(self, route):
        if self.is_open:
            route.connect_to_server()
            self._routes.append(route)
        else:
            route.close()


def get_report(window):
    return window.page.get_by_role("complementary", name="Uploads")


def delete_uploads(window):
    window.click_menu_item("Delete uploaded files…")
    window.click_dialog_button("Delete")
    expect(window.status).to_have_text("Deleted the uploaded files.")
    assert window.box.run_as_agent(f"ls -A {UPLOAD_DIRECTORY}").stdout == ""


@pytest.mark.slow
def test_dropped_and_pasted_files_upload_to_read_only_directory(window):
    names = ["my_touch_x_report.txt", "my_touch_x_report-2.txt", "image.png"]
    with window.capture_input() as received:
        for size, name in zip((3_000_000, 5), names, strict=False):
            window.page.locator("#terminal-area").evaluate(
                DROP_FILE_SCRIPT, ["my $(touch x)\n'report'.txt", size]
            )
            expect(window.status).to_contain_text(name)
        window.page.evaluate(COPY_IMAGE_SCRIPT)
        window.page.keyboard.press("Control+v")
        expect(window.status).to_contain_text(f"{UPLOAD_DIRECTORY}/image.png")
    assert received.decode().split() == [f"{UPLOAD_DIRECTORY}/{name}" for name in names]
    read_command = (
        f"cd {UPLOAD_DIRECTORY}; wc -c <{names[0]}; cat {names[1]}; head -c4 image.png | tail -c3"
    )
    assert window.box.run_as_agent(read_command).stdout == "3000000\nxxxxxPNG"
    write_command = (
        f"cd {UPLOAD_DIRECTORY}; ln -s /etc/passwd a || echo >>image.png || rm -f image.png"
    )
    assert window.box.run_as_agent(write_command).failed
    delete_uploads(window)


@pytest.mark.slow
def test_phone_uploads_picked_file_and_rejects_oversized_file(phone_window):
    with phone_window.capture_input() as received:
        with phone_window.page.expect_file_chooser() as picker:
            phone_window.click_menu_item("Send a file…")
        picker.value.set_files({"name": "photo é.jpg", "mimeType": "image/jpeg", "buffer": b"jpg"})
        expect(phone_window.status).to_contain_text("Saved as")
        phone_window.page.locator("#terminal-area").evaluate(
            DROP_FILE_SCRIPT, ["huge.bin", 100 * 2**20 + 1]
        )
        expect(get_report(phone_window)).to_contain_text("huge.bin: The file is over 100 MiB")
    assert received.decode() == f"{UPLOAD_DIRECTORY}/photo_é.jpg "
    delete_uploads(phone_window)


def test_every_file_is_reported_and_saved_despite_oversized_one(window, tmp_path):
    names = ["हिन्दी.pdf", "huge.bin", unicodedata.normalize("NFD", "한글 é.txt")]
    for name, size in zip(names, (1, 100 * 2**20 + 1, 2), strict=True):
        with (tmp_path / name).open("wb") as file:
            file.truncate(size)
    window.page.keyboard.insert_text("echo sizes $(stat -c %s ")
    with window.page.expect_file_chooser() as picker:
        window.click_menu_item("Send a file…")
    picker.value.set_files([tmp_path / name for name in names])
    expect(get_report(window).locator("p")).to_have_text(
        [
            f"{names[0]}: Saved, and its path was pasted.",
            "huge.bin: The file is over 100 MiB. Copy it into the project instead.",
            f"{names[2]}: Saved, and its path was pasted.",
        ]
    )
    expect(get_report(window).locator("code")).to_have_text(
        [f"{UPLOAD_DIRECTORY}/हिन्दी.pdf", f"{UPLOAD_DIRECTORY}/한글_é.txt"]
    )
    expect(window.status).to_have_text("Saved 2 of 3 files.")
    window.submit_command(")")
    window.wait_for_row("sizes 1 2")
    delete_uploads(window)


@pytest.mark.slow
def test_upload_during_reconnect_is_shown_and_pasted_once_attached(open_window):
    gate = TerminalSocketGate()
    window = open_window(before_load=gate.install)
    path = f"{UPLOAD_DIRECTORY}/late.txt"
    window.page.keyboard.type("wc -c ")
    window.wait_for_row(".* wc -c")
    panel_bounds = window.page.locator("#panel").bounding_box()
    gate.disconnect()
    expect(window.page.locator("#connection-notice")).to_contain_text(
        "The box is running, but this terminal is not responding."
    )
    assert window.page.locator("#panel").bounding_box() == panel_bounds
    window.page.locator("#terminal-area").evaluate(DROP_FILE_SCRIPT, ["late.txt", 7])
    expect(get_report(window)).to_contain_text("will be pasted when the terminal reconnects")
    window.get_button("Copy").click()
    assert window.get_clipboard() == path

    gate.is_open = True
    expect(get_report(window)).to_contain_text("its path was pasted")
    window.page.locator(f"{ACTIVE_VIEW} textarea").press("Enter")
    window.wait_for_row(f"7 {path}")
    delete_uploads(window)


@pytest.mark.slow
def test_path_is_shown_if_connection_drops_after_paste(open_window):
    gate = TerminalSocketGate()
    window = open_window(before_load=gate.install)
    window.page.locator("#terminal-area").evaluate(DROP_FILE_SCRIPT, ["lost.txt", 7])
    expect(window.status).to_have_text(f"Saved as {UPLOAD_DIRECTORY}/lost.txt")
    expect(get_report(window)).to_be_hidden()
    gate.disconnect()
    expect(get_report(window)).to_contain_text("its path may not have been pasted")
    expect(get_report(window).locator("code")).to_have_text(f"{UPLOAD_DIRECTORY}/lost.txt")
    delete_uploads(window)


@pytest.mark.slow
def test_directory_and_offline_upload_are_explained(window, tmp_path):
    cdp_session = window.page.context.new_cdp_session(window.page)
    drag_data = {"items": [], "files": [str(tmp_path)], "dragOperationsMask": 1}
    for event_type in ("dragEnter", "dragOver", "drop"):
        cdp_session.send(
            "Input.dispatchDragEvent", {"type": event_type, "x": 200, "y": 300, "data": drag_data}
        )
    expect(get_report(window)).to_contain_text(f"{tmp_path.name}: It is a directory")
    window.get_button("Dismiss the uploads").click()
    window.page.context.set_offline(True)
    window.page.locator("#terminal-area").evaluate(DROP_FILE_SCRIPT, ["a.txt", 1])
    expect(get_report(window).locator("p")).to_have_text(
        "a.txt: This device is offline. Connect it, then try again."
    )
