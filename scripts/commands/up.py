"""Set up, install the clide command, and start this checkout's box with it."""

import argparse
import os
import shlex
import shutil
from pathlib import Path

from clide.util import console
from scripts import launcher
from scripts.commands.setup import set_up_host


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/up", description=__doc__)
    parser.add_argument(
        "project", metavar="PROJECT_DIR", nargs="?", help="the project directory; saved to .env"
    )
    project_path = parser.parse_args().project
    set_up_host()
    clide = launcher.get_launcher_path()
    installed_command = shutil.which("clide")
    if not (installed_command and clide.samefile(installed_command)):
        link_command = f"mkdir -p ~/.local/bin && ln -sf {shlex.quote(str(clide))} ~/.local/bin/"
        console.print_message(f"To put the clide command on your PATH: {link_command}")
    project_arguments = (
        [] if project_path is None else [str(Path(os.environ["CALLER_DIRECTORY"], project_path))]
    )
    os.execv(clide, [str(clide), "--env-file", os.path.abspath(".env"), "up", *project_arguments])


if __name__ == "__main__":
    console.run_command_and_exit(main)
