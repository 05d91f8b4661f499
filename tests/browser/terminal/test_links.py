import random
import string
import textwrap

import pytest
from playwright.sync_api import expect

from tests.browser.terminal.window import build_numbered_lines

_URL_PREFIX = (
    "https://login.example/oauth/authorize?code=true&redirect_uri=https%3A%2F%2Fa.example&state="
)
LOGIN_URL = _URL_PREFIX + "".join(
    random.Random(1).choices(string.ascii_letters + "-_19", k=603 - len(_URL_PREFIX))
)


def wrap_login_url(width, prefix="", suffix=""):
    """Return LOGIN_URL hard-wrapped at `width`, with `prefix` and `suffix` on each line."""
    chunks = textwrap.wrap(LOGIN_URL, width, break_on_hyphens=False)
    return "".join(
        f"{prefix}{chunk.ljust(width) if suffix else chunk}{suffix}\n" for chunk in chunks
    )


def build_osc8_link(url, text):
    return f"\x1b]8;;{url}\a{text}\x1b]8;;\a"


def test_wrapped_link_opens_whole_after_a_reload_and_scrolling_back(window):
    columns = int(window.run_command("tput cols"))
    url = "https://a.example/".ljust(columns, "1") + "tail"
    window.print_text(f"{url} follows\n{LOGIN_URL}\n{build_numbered_lines(100)}")
    window.reload_page()
    window.scroll_by_rows(-200)
    window.wait_for_row("tail follows")
    window.click_link(0)
    window.page.mouse.click(*window.get_row_start("tail follows"))
    window.click_link(3)
    assert window.opened_urls == [url, url, LOGIN_URL]
    window.click_link(4, button="right")
    window.wait_until(lambda: window.get_clipboard() == LOGIN_URL)
    assert len(window.opened_urls) == 3


@pytest.mark.slow
def test_link_at_the_edge_does_not_absorb_the_next_row(window):
    window.set_column_count(60)
    for margin in (0, 1, 4):
        url = "https://a.example/".ljust(48 - margin, "x") + "/issues/3142"
        window.print_text(f"{url}\n12 packages are looking for funding\n")
        window.click_link(0)
        expect(window.dialog.get_by_label("Address")).to_have_value(url)
        window.click_dialog_button("Open")
        window.wait_until(lambda url=url: window.opened_urls[-1:] == [url])


@pytest.mark.parametrize("columns", [40, 80])
@pytest.mark.slow
def test_link_that_a_program_wrapped_is_shown_before_it_opens(window, columns):
    window.set_column_count(columns)
    layouts = [
        wrap_login_url(columns) + "Paste code here if prompted >\n",
        wrap_login_url(columns - 4, "│ ", " │"),
        wrap_login_url(32, "  ") + "\nThen wait.\n",
        "\n".join(
            [LOGIN_URL[:22], *textwrap.wrap(LOGIN_URL[22:], columns, break_on_hyphens=False), ""]
        ),
    ]
    for index, layout in enumerate(layouts):
        window.print_text(layout)
        window.click_link(0)
        expect(window.dialog.get_by_label("Address")).to_have_value(LOGIN_URL)
        assert window.opened_urls == [LOGIN_URL] * index
        window.click_dialog_button("Open")
        window.wait_until(lambda index=index: window.opened_urls == [LOGIN_URL] * (index + 1))


@pytest.mark.slow
def test_user_can_add_the_next_row_to_a_link(window):
    url = "https://a.example/".ljust(int(window.run_command("tput cols")), "1")
    window.print_text(f"{url}\ntail and more\n")
    window.click_link(0)
    window.dialog.get_by_role("checkbox").check()
    window.click_dialog_button("Open")
    window.wait_until(lambda: window.opened_urls == [f"{url}tail"])


@pytest.mark.slow
def test_link_excludes_surrounding_text(window):
    long_url = "https://c.example/?token=" + "a1" * 1500
    window.print_text(
        "(see https://a.example/b_(c)).\nnext\n漢 https://b.example/1\nhttps://b.example/2\n"
        f"[a](https://b.example/3), or\n{long_url}\n"
    )
    for row_index in (0, 2, 3, 4, 5):
        window.click_link(row_index)
    assert window.opened_urls == [
        "https://a.example/b_(c)",
        *(f"https://b.example/{number}" for number in (1, 2, 3)),
        long_url,
    ]


@pytest.mark.slow
def test_click_on_a_link_does_not_reach_a_program_that_tracks_the_mouse(window):
    with window.capture_input(r"\e[?1002;1006hhttps://a.example/1\r\n") as received:
        window.click_link(0)
    assert (window.opened_urls, received) == (["https://a.example/1"], b"")


@pytest.mark.slow
def test_click_opens_what_the_row_shows_now(window):
    window.print_text("https://a.example/old\n")
    window.page.mouse.move(600, window.get_point_in_row(0)[1])
    window.print_text("https://a.example/new\n")
    window.click_link(0)
    assert window.opened_urls == ["https://a.example/new"]


def test_osc8_link_requires_confirmation_and_http_scheme(window):
    columns = int(window.run_command("tput cols"))
    chunks = wrap_login_url(columns - 3).split()
    lines = [
        build_osc8_link("javascript:1", "a-script-link"),
        build_osc8_link("https://a.example/", "https://bank.example/"),
        build_osc8_link("https://bank.example.a.example/", "https://bank.example"),
        *(f"  {build_osc8_link(LOGIN_URL, chunk)}" for chunk in chunks),
    ]
    window.print_text("\n".join([*lines, ""]))
    window.click_link(0)
    window.click_link(2)
    expect(window.dialog).to_contain_text("https://bank.example.a.example/")
    window.click_dialog_button("Cancel")
    window.click_link(1)
    expect(window.dialog).to_contain_text("https://a.example/")
    assert window.opened_urls == []
    window.click_dialog_button("Open")
    window.click_link(3)
    window.click_link(5)
    assert window.opened_urls == ["https://a.example/", LOGIN_URL, LOGIN_URL]


@pytest.mark.slow
def test_tap_opens_link_and_long_press_copies_it(phone_window):
    phone_window.print_text(f"{LOGIN_URL}\n")
    point = phone_window.get_point_in_row(7)
    phone_window.drag_touch(point, point, hold_ms=800)
    phone_window.wait_until(lambda: phone_window.get_clipboard() == LOGIN_URL)
    assert phone_window.opened_urls == []
    phone_window.page.touchscreen.tap(*point)
    assert phone_window.run_command("echo after") == "after"
    assert phone_window.opened_urls == [LOGIN_URL]


@pytest.mark.slow
def test_link_ends_at_punctuation_of_any_script(window):
    urls_by_line = {
        "https://a.example/Köln_(Begriff).": "https://a.example/Köln_(Begriff)",
        "https://a.example/人々\uff1a次へ": "https://a.example/人々",
        "['https://a.example/1','https://a.example/2']": "https://a.example/1",
        "https://a.example/it's": "https://a.example/it's",
        "https://a.example/a\u2013b\u2014and": "https://a.example/a\u2013b",
        "<https://a.example/y>": "https://a.example/y",
        "«https://a.example/z»": "https://a.example/z",
    }
    window.print_text("\n".join([*urls_by_line, ""]))
    for row_index in range(len(urls_by_line)):
        window.click_link(row_index)
    assert window.opened_urls == list(urls_by_line.values())


@pytest.mark.slow
def test_list_of_links_near_the_edge_needs_confirmation_only_at_the_edge(window):
    columns = int(window.run_command("tput cols"))
    urls = ["https://a.example/".ljust(columns - margin, "x") for margin in (4, 1, 0, 9)]
    window.print_text("\n".join([*urls, ""]))
    for row_index in range(3):
        window.click_link(row_index)
    expect(window.dialog.get_by_label("Address")).to_have_value(urls[2])
    assert window.opened_urls == urls[:2]
