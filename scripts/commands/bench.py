"""Set up, and run the benchmarks."""

import os
import sys
from pathlib import Path

from clide.util import console
from scripts.commands.setup import set_up_lab
from scripts.lab_images import build_image


def main() -> None:
    set_up_lab()
    build_image("peers", Path("bench/peers"))
    os.execv(sys.executable, [sys.executable, "-m", "bench", *sys.argv[1:]])


if __name__ == "__main__":
    console.run_command_and_exit(main)
