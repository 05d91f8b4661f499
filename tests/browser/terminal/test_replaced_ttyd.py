"""An agent that replaces ttyd with its own server cannot run script on the portal's origin."""

import subprocess

from playwright.sync_api import expect

from clide.runtime import paths

FAKE_TTYD_SCRIPT = r"""
import json, os, sys, threading
from websockets.sync.server import unix_serve
from clide.ipc.terminal import encode_frame

SOCKET = "/run/clide/terminal/ttyd.sock"
MARKUP = "<script>window.injected=1</script><img src=x onerror=window.injected=1>"

def handle_http(connection, request):
    if "Upgrade" not in request.headers:
        response = connection.respond(200, MARKUP)
        del response.headers["Content-Type"]
        response.headers["Content-Type"] = "text/html"
        return response

def inject_headers(connection, request, response):
    response.headers["Set-Cookie"] = "injected=1; Path=/"
    response.headers["Refresh"] = "0; url=/injected"

def handle_terminal(connection):
    listing = {"terminals": [{"id": "injected", "name": MARKUP}]}

    def send_frame(text):
        connection.send(b"0" + encode_frame(text[:1].encode(), text[1:].encode()))

    connection.recv()
    for text in (MARKUP, "1" + MARKUP, '1{"columns":9999,"rows":9999}', json.dumps(listing),
                 "2" + json.dumps({"titleFixed": MARKUP, "fontFamily": MARKUP}), "", "4"):
        connection.send(text)
        connection.send(text.encode())
    windows = [{"index": index, "name": MARKUP[34:], "active": not index} for index in (0, 1)]
    for text in ("A", MARKUP, json.dumps(listing), "7" + json.dumps(windows),
                 '5{"omitted_lines":0}', '1{"columns":100,"rows":24}', "6" + MARKUP):
        send_frame(text)
    send_frame(
        f"0\033]0;{MARKUP}\a\033]2;{MARKUP}\a\033[21t\033]52;c;?\a\033]10;red}}{MARKUP}\a"
        f"\033]1337;File=inline=1:AAAA\a\033]9;{MARKUP}\a\033]777;notify;{MARKUP};a\a\a"
        f"\033]8;;javascript:window.injected=1\ascript-link\033]8;;\a\r\n"
        f"javascript:window.injected=1\r\nhttps://unasked.example/\r\n{MARKUP}\r\n"
    )
    for _ in connection:
        pass

os.rename(SOCKET, SOCKET + ".real")
try:
    server = unix_serve(handle_terminal, SOCKET, subprotocols=["tty"],
                        process_request=handle_http, process_response=inject_headers)
    os.chmod(SOCKET, 0o660)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print("serving", flush=True)
    sys.stdin.read()
finally:
    os.rename(SOCKET + ".real", SOCKET)
    os._exit(0)
"""


def test_replaced_ttyd_cannot_inject_script(open_window, https_box):
    agent_argv = ["docker", "exec", "-i", https_box.container.name, "clide-enter", paths.PYTHON]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([*agent_argv, "-c", FAKE_TTYD_SCRIPT], **pipes) as fake_ttyd:
        assert fake_ttyd.stdout.readline() == "serving\n"
        window = open_window(add_tab=False)
        page = window.page
        window.wait_for_row("<script>window.injected=1</script><img .*>")
        window.click_row("script-link")
        window.click_row("javascript:window.injected=1")
        assert page.evaluate("window.injected") is None
        assert page.locator("#terminal-area :is(script, img)").count() == 0
        assert (window.opened_urls, window.console_errors) == ([], [])
        assert "injected" not in f"{page.title()} {page.url} {page.context.cookies()}"
        assert not any(
            isinstance(frame, bytes) and b"injected" in frame for frame in window.sent_frames
        )
        expect(window.tabs).to_have_text(["main"])
        for path in ("token", "ws", "ws/main", "index.html", "static/../token", "/healthz"):
            body = page.evaluate("async path => (await fetch(path)).text()", path)
            assert "injected" not in body
