"""`clide-terminal`: what ttyd runs for each connection from the portal."""

import _socket  # `socket` takes as long to import as the rest of this process runs.
import binascii
import os
import sys
import time
import tty

from clide.agent.terminal import tmux
from clide.ipc.terminal import SESSION_ENDED, encode_frame

_USAGE = "Usage: clide-terminal attach | follow | watch | close | search SESSION"
_CONNECT_TIMEOUT_SECONDS = 30
_CONNECT_INTERVAL_SECONDS = 0.002
_CONNECT_ATTEMPT_COUNT = 50
_SESSION_POLL_SECONDS = 0.5
# ttyd drops the last output of a process that ends, so wait for the portal to disconnect.
_LINGER_SECONDS = 2


def main() -> None:
    match sys.argv[1:]:
        case ["attach" | "follow" | "watch" as action, session]:
            _attach_session(action, session)
        case ["close", session]:
            if tmux.list_windows(session):
                tmux.run_command("kill-session", "-t", f"={session}")
            _send_response(b"<0>")
        case ["search", session]:
            text = binascii.a2b_base64(input()).decode()
            _send_response(b"<%d>" % _count_matches(session, text))
        case _:
            sys.exit(_USAGE)


def _count_matches(session: str, text: str) -> int:
    if not tmux.list_windows(session):
        return 0
    output = tmux.run_command("capture-pane", "-p", "-J", "-S", "-", "-t", f"={session}:")
    history = output.decode(errors="replace")
    return (history.lower() if text == text.lower() else history).count(text)


def _attach_session(action: str, session: str) -> None:
    """Pass this tty to the `clide-pty` of the session's active window.

    If there is no session, `attach` creates it, `watch` waits for it and `follow` reports its end.
    """
    tty.setraw(0)
    if action == "attach":
        windows = tmux.create_session(session, os.get_terminal_size(0), "shell")
    else:
        while not (windows := tmux.list_windows(session)) and action == "watch":
            time.sleep(_SESSION_POLL_SECONDS)
    deadline = time.monotonic() + _CONNECT_TIMEOUT_SECONDS
    while windows:
        if connection := _connect_server(session, windows):
            descriptors = [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, (0).to_bytes(4))]
            connection.sendmsg([f"{action} {session}".encode()], descriptors)
            # ttyd needs a process until the server disconnects, and sh takes the least memory.
            os.dup2(connection.fileno(), 0)
            os.execv("/bin/sh", ["sh", "-c", f"read -r _; exec /bin/sleep {_LINGER_SECONDS}"])
        if time.monotonic() > deadline:
            sys.exit(1)
        windows = tmux.list_windows(session)
    _send_response(encode_frame(SESSION_ENDED))


def _connect_server(session: str, windows: list[tmux.Window]) -> _socket.socket | None:
    pid = tmux.get_active_server_pid(windows)
    if pid is None:
        # Only tmux can draw this window, so the browser gets a tmux client in a second session.
        size = max(windows, key=lambda window: window.is_active).size
        windows = tmux.create_session(f"mirror-{session}", size, "mirror", session)
        pid = tmux.get_active_server_pid(windows)
    connection = _socket.socket(_socket.AF_UNIX)
    for _ in range(_CONNECT_ATTEMPT_COUNT):  # A new server needs a moment to listen.
        if connection.connect_ex(tmux.SOCKET_TEMPLATE.format(pid=pid)) == 0:
            return connection
        time.sleep(_CONNECT_INTERVAL_SECONDS)
    connection.close()
    return None


def _send_response(response: bytes) -> None:
    os.write(1, response)
    time.sleep(_LINGER_SECONDS)
