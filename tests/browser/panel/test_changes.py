"""The Changes section, patches and reverting an undo. These tests share the package's box."""

from collections.abc import Callable, Iterator
from typing import Any

import pytest
from playwright.sync_api import expect

from tests.browser.panel.panel_page import PHONE, PanelPage, trigger_dns_denial


@pytest.fixture(autouse=True)
def remove_created_files(box: Any) -> Iterator[None]:
    yield
    box.run_as_agent("rm -f *.txt")


def test_changes_are_listed_on_phone_while_blocked_row_is_unanswered(
    open_panel_page: Callable[..., PanelPage], box: Any
) -> None:
    panel_page = open_panel_page(**PHONE)
    name = trigger_dns_denial(box)
    expect(panel_page.notice).to_contain_text(name)
    panel_page.toggle_button.tap()
    expect(panel_page.get_row("Blocked", name)).to_be_visible()
    box.run_as_agent("touch {001..250}.txt")
    changes = panel_page.get_section("Changes")
    expect(changes.locator("summary")).to_contain_text("250 paths")
    changes.locator("summary").tap()
    expect(changes.locator(".change .name")).to_have_text([f"00{n}.txt" for n in range(1, 9)])
    box.run_as_agent("touch 000.txt")
    expect(panel_page.get_row("Changes", "000.txt")).to_be_visible()


@pytest.mark.parametrize(
    ("content", "expected_text"),
    [
        (r"one\r\ntwo\r\n", "+one\n+two\nAll lines end with CRLF"),
        pytest.param(r"one\r\nt\rwo\n", "+oneCRLF\n+t\\u{d}wo\n", marks=pytest.mark.slow),
    ],
)
def test_patch_marks_crlf_only_if_line_endings_differ(
    panel_page: PanelPage, box: Any, content: str, expected_text: str
) -> None:
    box.run_as_agent(f"printf '{content}' > windows.txt")
    changes = panel_page.get_section("Changes")
    changes.locator("summary").press("Enter")
    panel_page.click_button(changes, "View: windows.txt")
    patch_text = panel_page.page.get_by_role("dialog").locator(".patch").text_content()
    assert patch_text == f"--- /dev/null\n+++ b/windows.txt\n@@ -0,0 +1,2 @@\n{expected_text}"


@pytest.mark.slow
def test_revert_button_restores_only_undone_file_after_reload(
    open_panel_page: Callable[..., PanelPage], box: Any
) -> None:
    box.run_as_agent("echo work > undone.txt; echo old > other.txt")
    panel_page = open_panel_page(**PHONE)
    dialog, changes = panel_page.page.get_by_role("dialog"), panel_page.get_section("Changes")
    panel_page.toggle_button.tap()
    changes.locator("summary").tap()
    panel_page.get_button(changes, "View: undone.txt").tap()
    dialog.get_by_role("button", name="Undo this").tap()
    revert_button = panel_page.get_button(panel_page.panel, "Revert this undo")
    expect(revert_button).to_be_in_viewport(ratio=1)
    assert not (box.workspace / "undone.txt").exists()

    box.run_as_agent("echo new > other.txt")
    panel_page.page.reload()
    panel_page.toggle_button.tap()
    expect(panel_page.panel.locator(".last-undo")).to_contain_text("Undid undone.txt")
    revert_button.tap()
    expect(dialog).to_contain_text("bring back undone.txt")
    dialog.get_by_role("button", name="Restore").tap()
    expect(panel_page.terminal.status).to_contain_text("Undid 1 change.")
    assert box.run_as_agent("cat undone.txt other.txt").stdout == "work\nnew\n"
    expect(panel_page.panel.locator(".last-undo")).to_contain_text("Restored undone.txt")
    panel_page.panel.get_by_role("button", name="Hide this undo").tap()
    expect(revert_button).to_have_count(0)


@pytest.mark.slow
def test_shell_accepts_input_after_undo_has_paused_it(panel_page: PanelPage, box: Any) -> None:
    shell_pid = panel_page.terminal.run_command("touch undone.txt; echo $$")
    assert box.run_cli("undo", "--yes", "undone.txt").returncode == 0
    expect(panel_page.get_button(panel_page.panel, "Revert this undo")).to_be_visible()
    assert panel_page.terminal.run_command("echo $$") == shell_pid
