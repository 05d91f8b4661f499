"""What the clients of one terminal receive, through the real Caddy, portal, ttyd and tmux."""

import base64
import json
import re
import shlex
from contextlib import ExitStack, suppress

import httpx
import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from clide.host.verify.waiting import wait_until
from tests.lab import terminal
from tests.lab.host_terminal import run_cli_in_terminal

DESKTOP, PHONE = (120, 30), (49, 20)
PROMPT = rb"\$ $"
STATE_FORMAT = (
    "#{cursor_x},#{cursor_y} #{alternate_on} #{cursor_flag} #{keypad_cursor_flag} #{keypad_flag}"
    " #{mouse_button_flag} #{mouse_sgr_flag} #{scroll_region_upper}-#{scroll_region_lower}"
)


class PageClient:
    def __init__(self, websocket):
        self.websocket = websocket
        self.output = bytearray()  # Since the last snapshot started.
        self.size = self.windows = self.omitted_line_count = None
        self.snapshot_count = 0

    def send_viewport(self, size):
        viewport = {"columns": size[0], "rows": size[1], "visible": True, "background": "#123456"}
        self.websocket.send(f"5{json.dumps(viewport)}".encode())

    def type_text(self, text):
        self.websocket.send(f"0{text}".encode())

    def receive_until(self, condition):
        while not condition():
            message = self.websocket.recv(timeout=30)
            match message[:1], message[1:]:
                case b"0", output:
                    self.output += output
                case b"1", size:
                    self.size = tuple(json.loads(size).values())
                case b"5", start:
                    self.omitted_line_count = json.loads(start)["omitted_lines"]
                    self.output.clear()
                case b"6", _:
                    self.snapshot_count += 1
                case b"7", windows:
                    self.windows = json.loads(windows)

    def wait_for_snapshot(self):
        previous_count = self.snapshot_count
        self.receive_until(lambda: self.snapshot_count > previous_count)

    def wait_for_output(self, pattern):
        self.receive_until(lambda: re.search(pattern, self.output[-100_000:]))

    def run_command(self, command):
        self.output.clear()
        self.type_text(f"{command}; echo done=$((1+1))\r")
        self.wait_for_output(rb"(?s)done=2.*" + PROMPT)
        return bytes(self.output)


class Tab:
    def __init__(self, box, cleanup):
        self._box, self._cleanup = box, cleanup
        self._headers = terminal.log_in(box) | {"Origin": box.url.rstrip("/")}
        self.api = cleanup.enter_context(
            httpx.Client(base_url=f"{box.url}api/", headers=self._headers, timeout=30)
        )
        self.api.headers["X-CSRF-Token"] = self.api.get("session").json()["csrf"]
        self.id = self.api.post("terminals", json={}).raise_for_status().json()["id"]
        cleanup.callback(self.api.delete, f"terminals/{self.id}")

    def attach_client(self, size=DESKTOP):
        url = f"ws{self._box.url.removeprefix('http')}ws/{self.id}"
        websocket = connect(url, additional_headers=self._headers, proxy=None, close_timeout=1)
        client = PageClient(self._cleanup.enter_context(websocket))
        client.send_viewport(size)
        client.wait_for_snapshot()
        return client

    def run_tmux(self, command, *arguments):
        argv = ["tmux", "-u", command, "-t", f"={self.id}:", *arguments]
        return self._box.run_as_agent(shlex.join(argv)).stdout

    def get_size(self):
        size = self.run_tmux("display", "-p", "#{pane_width} #{pane_height}")
        return tuple(map(int, size.split()))


@pytest.fixture
def tab(box):
    with ExitStack() as cleanup:
        yield Tab(box, cleanup)


def test_every_byte_arrives_and_history_is_restored(tab):
    first = tab.attach_client()
    expected = b"".join(b"%d\r\n" % number for number in range(1, 300_001))
    assert expected in first.run_command("seq 300000")

    second = tab.attach_client()
    assert second.omitted_line_count == 49_000
    assert b"\n299000\r\n" in second.output
    assert b"\n298000\r\n" not in second.output
    second.websocket.send(b"6")
    second.wait_for_snapshot()
    assert second.omitted_line_count == 0
    assert expected[expected.index(b"\n250001\r") :] in second.output
    response = tab.api.post(f"terminals/{tab.id}/search", json={"text": "29999"})
    assert response.json() == {"matches": 10}


def test_client_that_only_looks_resizes_nothing(tab):
    desktop = tab.attach_client(DESKTOP)
    desktop.wait_for_output(rb"\$ ")
    phone = tab.attach_client(PHONE)
    phone.send_viewport((60, 20))
    phone.send_viewport(PHONE)
    phone.type_text("\x1b[I")
    phone.wait_for_output(b"\a")  # bash rings at the unknown key.
    assert b"30 120" in desktop.run_command("stty size")
    assert phone.size == tab.get_size() == DESKTOP

    desktop.send_viewport((100, 30))
    phone.receive_until(lambda: phone.size == (100, 30))
    assert b"20 49" in phone.run_command("stty size")
    desktop.receive_until(lambda: desktop.size == PHONE)
    assert tab.get_size() == PHONE


def test_query_is_answered_once_and_reaches_no_client(tab):
    client = tab.attach_client()
    output = client.run_command(r"IFS= read -rsd R -p $'\e[5;7H\e[6n' at; echo at=${at#??}")
    assert b"at=5;7" in output
    assert b"\x1b[6n" not in output


def test_background_query_is_answered_with_the_color_of_the_page(tab):
    command = r"IFS= read -rsd $'\a' -p $'\e]11;?\a' color; echo color=${color#*:}"
    assert b"color=1212/3434/5656" in tab.attach_client().run_command(command)


def test_input_is_whole_while_tmux_is_in_copy_mode(tab):
    client = tab.attach_client()
    tab.run_tmux("copy-mode")
    assert b"quit=3\r\n" in client.run_command("echo quit=$((1+2))")


def test_paused_client_does_not_block_the_program(tab, box):
    client = tab.attach_client()
    client.wait_for_output(rb"\$ ")
    client.websocket.send(b"2")
    client.type_text(f"seq 3000000; tmux wait-for -S {tab.id}\r")
    assert box.run_as_agent(f"timeout 60 tmux wait-for {tab.id}").succeeded
    client.websocket.send(b"3")
    client.wait_for_snapshot()
    assert b"\n3000000\r\n" in client.output


@pytest.mark.parametrize(
    "command",
    [
        r"seq 40; printf '\e[31m%0300d\n\e[1;44m日本語 é\e[K\e[m\n' 7; cat",
        r"clear; printf '%0130d\e[1;9H\e[K\e[3;9r\e[?1002;1006h\e[?25l\e[5;5H' 1; cat",
        r"clear; printf '\e[7m%-120s\e[m\n%0120d' header 1; cat",
        pytest.param("seq 99; less /etc/services", marks=pytest.mark.slow),
        pytest.param("seq 99; nano /etc/services", marks=pytest.mark.slow),
    ],
    ids=["wrapped and styled", "shortened wrap and modes", "full rows", "less", "nano"],
)
def test_snapshot_reproduces_the_screen(tab, box, command):
    """A second tmux server is the receiving terminal."""
    client = tab.attach_client()
    client.wait_for_output(rb"\$ ")
    client.type_text(f"{command}\r")
    client.wait_for_output(rb"0{100}|tcpmux")
    with suppress(TimeoutError):
        while True:
            client.websocket.recv(timeout=0.5)
    snapshot = base64.b64encode(tab.attach_client().output).decode()
    path, tmux = f"/tmp/{tab.id}", f"tmux -u -L {tab.id}"
    box.run_as_agent(
        f"echo {snapshot} | base64 -d >{path}; {tmux} new -d -s {tab.id} -x 120 -y 30"
        f""" 'stty raw; cat {path}; rm {path}; printf "\\033]2;done\\a"; cat'"""
    )
    wait_until(lambda: box.run_as_agent(f"{tmux} display -p '#T'").stdout == "done\n")
    read_screen = f"capture-pane -pe -t {tab.id} \\; display -p -t {tab.id} '{STATE_FORMAT}'"
    actual = box.run_as_agent(f"{tmux} {read_screen} \\; kill-server").stdout
    assert actual == box.run_as_agent(f"tmux -u {read_screen}").stdout != ""


def test_snapshot_keeps_the_cursor_row_below_a_full_screen_program(tab):
    tab.attach_client().run_command(r"clear; printf 'first\n\n\n\e[?1049h'; seq 2000")
    assert re.search(rb"first(\r\n){3}[^\n]*\x1b\[\?1049h", tab.attach_client().output)


def test_snapshot_adds_no_space_where_a_wide_character_wrapped(tab):
    tab.attach_client().run_command(r"seq 2000; printf '%0119d\e[1m漢\e[m\n%0119d word\n' 1 2")
    snapshot = tab.attach_client().output
    assert re.search(rb"H0{118}1\x1b\[1X", snapshot)
    assert re.search(rb"0{118}2 \x1b\[\d+Hword", snapshot)


def test_stopped_shell_is_continued(tab):
    assert b"continued=2" in tab.attach_client().run_command(
        "kill -STOP $$; echo continued=$((1+1))"
    )


def test_tmux_socket_is_outside_the_temporary_directory(tab):
    tab.attach_client()
    assert tab.run_tmux("display", "-p", "#{socket_path}").startswith("/run/clide/terminal/")


def test_input_after_selecting_a_window_reaches_that_window(tab):
    client = tab.attach_client()
    tab.run_tmux("new-window", "-d", "-n", "line\nbreak", "/usr/local/bin/clide-pty", "shell")
    client.receive_until(lambda: len(client.windows) == 2)
    client.run_command("location=first")
    client.websocket.send(b"71")
    client.type_text("echo location=${location:-second}.\r")
    client.wait_for_output(rb"location=\w+\.")
    assert b"location=second." in client.output
    client.websocket.send(b"70")
    client.wait_for_snapshot()
    assert b"location=first." in client.run_command("echo location=$location.")


@pytest.mark.slow
def test_user_tmux_config_does_not_break_a_tab(start_box):
    box = start_box()
    config = """
        set -g base-index 1
        set -g pane-border-status top
        set -g remain-on-exit on
        set -g destroy-unattached on
        set -s exit-unattached on
        set-hook -g window-linked 'display linked'
        set-hook -g after-display-message 'run "echo displayed"'
    """
    box.run_as_agent(f"echo {shlex.quote(config)} > ~/.tmux.conf")
    with ExitStack() as cleanup:
        tab = Tab(box, cleanup)
        client = tab.attach_client()
        client.run_command("seq 2000")
        assert b"\n1999\r\n" in tab.attach_client().output
        assert tab.run_tmux("list-panes", "-F", "#{pane_height}") == "30\n"
        tab.run_tmux("new-window", "-d", "cat")
        client.receive_until(lambda: [window["index"] for window in client.windows] == [1, 2])


def test_shell_survives_a_broad_pkill(tab):
    client = tab.attach_client()
    output = client.run_command("kill $PPID; grep -c python /proc/$PPID/cmdline")
    assert re.search(rb"\r0\r\n", output)


def test_exit_delivers_the_last_output_and_removes_the_tab(tab):
    client = tab.attach_client()
    client.type_text("seq 20000; exit\r")
    with pytest.raises(ConnectionClosed):
        client.receive_until(lambda: False)
    assert b"\n20000\r\n" in client.output
    assert tab.id not in tab.api.get("terminals").text


def test_window_that_clide_did_not_start_is_drawn_by_tmux(tab, box):
    client = tab.attach_client()
    tab.run_tmux("new-window", "-n", "other", "echo from tmux; cat")
    client.wait_for_snapshot()
    client.wait_for_output(b"from tmux")
    assert [(window["name"], window["active"]) for window in client.windows] == [
        ("shell", False),
        ("other", True),
    ]
    client.websocket.send(b"70")
    client.wait_for_snapshot()
    assert b"xterm-256color" in client.run_command("echo $TERM")
    wait_until(lambda: "mirror" not in box.run_as_agent("tmux list-sessions").stdout)


def test_bell_of_a_hidden_window_arrives(tab):
    client = tab.attach_client()
    command = f"tmux wait-for {tab.id}; printf '\\a'; cat"
    tab.run_tmux("new-window", "-d", command)
    client.receive_until(lambda: len(client.windows) == 2)
    client.output.clear()
    client.type_text(f"tmux wait-for -S {tab.id}\r")
    client.wait_for_output(b"\a")


@pytest.mark.slow
def test_split_window_is_drawn_by_tmux_until_one_pane_remains(tab):
    client = tab.attach_client()
    tab.run_tmux("split-window", "echo second pane; read -r _")
    client.wait_for_snapshot()
    client.wait_for_output(b"second pane")
    client.type_text("\r")
    client.wait_for_snapshot()
    assert b"\x1b[?1049h" not in client.output
    assert b"30 120" in client.run_command("stty size")


def test_attaching_a_terminal_to_itself_opens_a_new_session(tab, box):
    client = tab.attach_client()
    client.type_text(f"tmux attach -t {tab.id}; echo left=$((1+1))\r")
    session = wait_until(
        lambda: re.fullmatch(r"\d+\n", box.run_as_agent("tmux list-clients -F '#S'").stdout)
    )[0].strip()
    box.run_as_agent(f"tmux kill-session -t ={session}")
    client.wait_for_output(b"left=2")


@pytest.mark.slow
def test_terminals_attached_to_each_other_do_not_loop(tab, box):
    with ExitStack() as cleanup:
        other_tab = Tab(box, cleanup)
        client, other_client = tab.attach_client(), other_tab.attach_client()
        client.type_text(f"tmux attach -t {other_tab.id}\r")
        other_client.type_text(f"tmux attach -t {tab.id}\r")
        wait_until(lambda: list_numbered_sessions(box))
    for session in list_numbered_sessions(box):
        box.run_as_agent(f"tmux kill-session -t ={session}")


def list_numbered_sessions(box):
    return re.findall(r"(?m)^\d+$", box.run_as_agent("tmux list-sessions -F '#S'").stdout)


@pytest.mark.slow
def test_host_terminal_keeps_its_size_until_a_browser_types(tab, box):
    attach = ("exec", "tmux", "attach", "-t", tab.id)
    tab.attach_client().websocket.close()
    with run_cli_in_terminal(box, *attach) as host:
        wait_until(lambda: tab.get_size() == (150, 40))
        phone = tab.attach_client(PHONE)
        assert phone.size == (150, 40)
        assert b"20 49" in phone.run_command("stty size")
        host.type_text("\r")
        phone.receive_until(lambda: phone.size == (150, 40))
        host.type_text("stty size\r")
        host.wait_for_text("40 150")
        host.type_text("\x02d")
        assert host.wait_for_exit() == 0


@pytest.mark.slow
def test_large_paste_arrives_whole(tab):
    client = tab.attach_client()
    client.type_text("stty raw -echo; echo ready=$((1+1)); head -c 5000000 | wc -c; stty sane\r")
    client.wait_for_output(b"ready=2")
    for _ in range(10):
        client.type_text("é" * 250_000)
    client.wait_for_output(rb"\n5000000\n")
