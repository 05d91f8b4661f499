"""`clide-pty`: the process of each tmux pane that a browser can attach to."""

import os
import sys

from clide.agent.terminal import tmux
from clide.agent.terminal.pty_server import PtyServer

_USAGE = "Usage: clide-pty shell | mirror SESSION | shared-window STATE_DIRECTORY"


def main() -> None:
    match sys.argv[1:]:
        case ["shell"]:
            PtyServer(["/usr/local/bin/clide-welcome"], os.environ).run()
        case ["mirror", session]:
            command = [tmux.EXECUTABLE, "-u", "attach-session", "-E", "-t", f"={session}"]
            PtyServer(command, os.environ, is_mirror=True).run()
        case ["shared-window", state_directory]:
            from pathlib import Path

            from clide.agent.launcher.shared_window import run_inside_window

            run_inside_window(Path(state_directory))
        case _:
            sys.exit(_USAGE)
