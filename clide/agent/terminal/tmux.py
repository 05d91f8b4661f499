"""Runs tmux commands, and reads which window a session shows.

Each attach waits for this package's imports, so it uses neither subprocess nor typing.
"""

import os

PTY_SERVER = "/usr/local/bin/clide-pty"
SOCKET_TEMPLATE = "/run/clide/terminal/pty-{pid}.sock"
# Not by PATH, which may lead to a toolchain's tmux with another protocol version.
EXECUTABLE = "/usr/bin/tmux"
IS_SERVER_FORMAT = f"#{{m:{PTY_SERVER} *,#{{pane_start_command}}}}"
_WINDOW_FORMAT = (
    "#{window_index} #{window_active} #{@has_bell} #{pane_pid} #{window_panes}"
    f" {IS_SERVER_FORMAT} #{{window_width}} #{{window_height}} #{{window_name}}"
)
# Whatever ~/.tmux.conf says, a pane closes with its program and matches the browser's emulator.
_OPTIONS = {
    "detach-on-destroy": "on",
    "remain-on-exit": "off",
    "pane-border-status": "off",
    "alternate-screen": "on",
    "scroll-on-clear": "off",
}


class TmuxError(OSError):
    pass


class Window:
    def __init__(self, line: str) -> None:
        *fields, columns, rows, self.name = line.split(" ", 8)
        index, active, bell, pid, pane_count, runs_server = fields
        self.size = (int(columns), int(rows))
        self.index, self.is_active, self.has_bell = int(index), active == "1", bell == "1"
        # The `clide-pty` that fills the window. None if it is split or runs another program.
        self.server_pid = int(pid) if pane_count == runs_server == "1" else None


def run_command(*arguments: str) -> bytes:
    read_fd, write_fd = os.pipe()
    with open(read_fd, "rb") as output_file:
        try:
            file_actions = [
                (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDWR, 0),
                (os.POSIX_SPAWN_DUP2, write_fd, 1),
                (os.POSIX_SPAWN_DUP2, 0, 2),
            ]
            argv = ["tmux", "-u", *arguments]
            pid = os.posix_spawn(EXECUTABLE, argv, os.environ, file_actions=file_actions)
        finally:
            os.close(write_fd)
        output = output_file.read()
    if status := os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]):
        raise TmuxError(f"tmux {arguments[0]} exited with status {status}")
    return output


def create_session(session: str, size: tuple[int, int], *server_arguments: str) -> list[Window]:
    """Start `clide-pty` in a new session, unless it exists, and return the session's windows."""
    try:
        output = run_command(
            *("source-file", "/etc/tmux-required.conf", ";"),
            *("new-session", "-d", "-P", "-F", _WINDOW_FORMAT, "-s", session, "-n", "shell"),
            *("-c", "/workspace", "-x", str(size[0]), "-y", str(size[1])),
            *(PTY_SERVER, *server_arguments),
            *build_option_commands(session, destroy_unattached=False),
        )
    except TmuxError:
        return list_windows(session)
    return _parse_windows(output)


def build_option_commands(session: str, *, destroy_unattached: bool) -> list[str]:
    """Return the arguments to append to the `new-session` command for `session`."""
    options = _OPTIONS | {"destroy-unattached": "on" if destroy_unattached else "off"}
    return [
        argument
        for name, value in options.items()
        for argument in (";", "set-option", "-t", f"={session}:", name, value)
    ]


def list_windows(session: str) -> list[Window]:
    """Return no window if the session does not exist."""
    try:
        output = run_command("list-windows", "-t", f"={session}", "-F", _WINDOW_FORMAT)
    except TmuxError:
        return []
    return _parse_windows(output)


def get_active_server_pid(windows: list[Window]) -> int | None:
    return next((window.server_pid for window in windows if window.is_active), None)


def _parse_windows(output: bytes) -> list[Window]:
    windows = []
    for line in output.splitlines():
        try:
            windows.append(Window(line.decode(errors="replace")))
        except ValueError:  # The rest of a name with a line break, or the output of a user's hook.
            continue
    return windows
