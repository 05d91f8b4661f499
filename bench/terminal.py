"""Typing, output and reconnecting through Caddy over HTTPS, against ttyd on its own port."""

import secrets
import ssl
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import httpx
from playwright.sync_api import expect, sync_playwright

from bench.comparison import Comparison
from clide.host.verify.waiting import wait_until
from scripts.lab_images import BOX_IMAGE
from tests.browser import chromium
from tests.browser.terminal_page import TIMEOUT_MS, TerminalPage
from tests.lab import terminal
from tests.lab.box import Box, find_free_port
from tests.lab.network import Lab
from tests.lab.terminal import Terminal

_KEYSTROKE_COUNT = 100
_KEYSTROKE_INTERVAL_SECONDS = 0.005
_MAX_OUTPUT_MIB = 32
_HISTORY_LINE_COUNT = 50_000
# clide's tmux parses a burst after it ends, which must not slow the next contender.
_SETTLE_SECONDS = 0.5
# Installed before the page's script. It resolves when a key typed after a reconnect is drawn.
_RECONNECT_SCRIPT = """
const sockets = [];
window.WebSocket = class extends WebSocket {
  constructor(...args) {
    super(...args);
    if (!this.url.includes("/ws/")) return;
    sockets.push(this);
    window.connectTime = performance.now();
    this.addEventListener("message", ({ data }) => {
      if (new Uint8Array(data)[0] === "6".charCodeAt(0)) window.onSnapshotEnd?.(this);
    });
  }
};
window.measureReconnect = (text) => new Promise((resolve) => {
  window.onSnapshotEnd = (socket) => socket.send(`0\\x15${text}`);
  const rows = document.querySelector(".xterm-rows");
  const check = () => rows.textContent.includes(text)
    ? resolve(performance.now() - window.connectTime) : requestAnimationFrame(check);
  sockets.at(-1).close();
  check();
});
"""


def generate_comparisons(lab: Lab) -> Iterator[Comparison]:
    with TemporaryDirectory(ignore_cleanup_errors=True) as directory, ExitStack() as stack:
        box = Box(lab, directory, {"CADDY_HOSTNAME": "127.0.0.1"})
        stack.callback(box.remove_stack)
        box.up()
        yield from _compare_shells(lab, box)
        yield from _compare_reconnects(box, Path(directory))


def _compare_shells(lab: Lab, box: Box) -> Iterator[Comparison]:
    ssl_context = ssl.create_default_context()
    ssl_context.check_hostname, ssl_context.verify_mode = False, ssl.CERT_NONE
    session = terminal.log_in(box)
    with (
        terminal.open_terminal(box.url, session, ssl_context) as clide_shell,
        _open_bare_ttyd(lab, box, "bash") as bare_shell,
        _open_bare_ttyd(lab, box, "tmux", "-u") as tmux_shell,
    ):
        shells = {
            "": clide_shell,
            "bare ttyd, no tmux": bare_shell,
            "bare ttyd with tmux": tmux_shell,
        }
        for shell in shells.values():
            shell.run(f"base64 -w 99 /dev/urandom | head -c {_MAX_OUTPUT_MIB}M >/tmp/text")
        yield Comparison(
            "Keystroke echo", "ms", {n: partial(_measure_echo, s) for n, s in shells.items()}
        )
        for mib in (1, _MAX_OUTPUT_MIB):
            contenders = {n: partial(_measure_output, s, mib) for n, s in shells.items()}
            yield Comparison(f"Printing {mib} MiB", "MiB/s", contenders)


def _compare_reconnects(box: Box, directory: Path) -> Iterator[Comparison]:
    expect.set_options(timeout=TIMEOUT_MS)
    with sync_playwright() as playwright:
        launcher_path = chromium.write_launcher_script(directory)
        browser = playwright.chromium.launch(executable_path=launcher_path)
        context = browser.new_context(
            http_credentials={"username": box.user, "password": box.password},
            ignore_https_errors=True,
        )
        context.add_init_script(_RECONNECT_SCRIPT)
        window = TerminalPage(context.new_page())
        window.page.goto(box.url)
        window.wait_until_attached()
        yield Comparison(
            f"Reconnecting with {_HISTORY_LINE_COUNT:,} lines",
            "ms",
            {
                "": partial(_measure_reconnect, window, _HISTORY_LINE_COUNT),
                "no history": partial(_measure_reconnect, window, 0),
            },
        )


def _measure_reconnect(window: TerminalPage, line_count: int) -> float:
    marker = secrets.token_hex(4)
    window.page.keyboard.press("Control+u")
    window.submit_command(f"clear; head -n {line_count} /tmp/text; echo {marker}")
    window.wait_for_row(marker)
    time.sleep(2)  # The page's retry delay resets after this.
    return float(window.page.evaluate("text => measureReconnect(text)", secrets.token_hex(4)))


@contextmanager
def _open_bare_ttyd(lab: Lab, box: Box, *command: str) -> Iterator[Terminal]:
    port, secret_path = find_free_port(), f"/{secrets.token_hex(16)}"
    container = lab.docker.containers.run(
        BOX_IMAGE,
        entrypoint=["ttyd", "--writable", "--debug", "0", "--base-path", secret_path, *command],
        user="1000",
        network=f"{box.name}_edge",
        dns=[lab.nameserver],
        ports={"7681/tcp": ("127.0.0.1", port)},
        detach=True,
    )
    try:
        url = f"http://127.0.0.1:{port}{secret_path}/"
        wait_until(partial(_is_responding, url))
        with terminal.open_terminal(url, {}) as shell:
            yield shell
    finally:
        container.remove(force=True)


def _is_responding(url: str) -> bool:
    try:
        return httpx.get(f"{url}token").is_success
    except httpx.TransportError:
        return False


def _measure_echo(shell: Terminal) -> float:
    delays = []
    for _ in range(_KEYSTROKE_COUNT):
        time.sleep(_KEYSTROKE_INTERVAL_SECONDS)
        start_time = time.perf_counter()
        shell.type_text("§")
        shell.discard_until("§")
        delays.append(time.perf_counter() - start_time)
    shell.type_text("\x15clear; echo =$((1+1))=\r")
    shell.discard_until("=2=")
    return median(delays) * 1000


def _measure_output(shell: Terminal, mib: int) -> float:
    marker = secrets.token_hex(4)
    time.sleep(_SETTLE_SECONDS)
    start_time = time.perf_counter()
    shell.type_text(f"head -c {mib}M /tmp/text; printf '\\r\\n{marker}=%d\\r\\n' 3\r")
    shell.discard_until(f"{marker}=3")
    return mib / (time.perf_counter() - start_time)
