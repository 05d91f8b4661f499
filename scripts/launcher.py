"""The checkout's `clide` command, which runs the current source without reinstalling."""

import shlex
import sys
from pathlib import Path

_PROGRAM = "import sys; sys.path.insert(0, sys.argv.pop(1)); from clide.cli import main; main()"


def get_launcher_path() -> Path:
    return Path(".venv/bin/clide").absolute()


def install_launcher() -> None:
    # Isolated mode, because an agent may have written to the current directory.
    command = shlex.join([sys.executable, "-I", "-c", _PROGRAM, str(Path.cwd())])
    get_launcher_path().parent.mkdir(parents=True, exist_ok=True)
    get_launcher_path().write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    get_launcher_path().chmod(0o755)
