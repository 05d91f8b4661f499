"""Set up, lint, check types and run the tests. Other arguments go to pytest."""

import argparse
import os
import subprocess
import sys
from pathlib import Path

from clide.host.cli import process
from clide.host.cli.prerequisites import packages
from clide.util import console
from scripts.commands.setup import set_up_lab

CHECKS = (["ruff", "check"], ["ruff", "format", "--check"], ["mypy"], ["lint-imports"])
# Building this stage runs Biome and tsc. The build cache skips them while the page is unchanged.
PAGE_CHECK_TAGS = {"page-check": "clide-page-check"}
# Each worker has its own lab. On two cores, a third worker's idle boxes cost more than it gains.
PARALLEL_OPTIONS = ["--numprocesses=2", "--dist=loadfile", "--no-loadscope-reorder"]
PYTEST = [sys.executable, "-m", "pytest"]


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/test", description=__doc__, allow_abbrev=False)
    parser.add_argument("--slow", action="store_true", help="run the slow tests too")
    parser.add_argument(
        "--coverage", action="store_true", help="report the lines that run outside containers"
    )
    options, pytest_arguments = parser.parse_known_args()

    set_up_lab(PAGE_CHECK_TAGS)
    packages.ensure_command("chromium", "chromium")
    if not packages.find_command("firefox"):  # Ubuntu has no firefox-esr.
        packages.ensure_command("firefox-esr", "firefox-esr")
    packages.ensure_command("setfacl", "acl")
    packages.ensure_command("restic", "restic")
    packages.ensure_command("Xvfb", "xvfb")
    packages.ensure_command("xclip", "xclip")

    for check in CHECKS:
        executable = Path(sys.executable).with_name(check[0])
        process.check_call(
            [executable, *check[1:]], f"`{' '.join(check)}` failed; see the output above."
        )
    if options.coverage:
        os.environ["PYTEST_ADDOPTS"] = f"{os.environ.get('PYTEST_ADDOPTS', '')} --cov"
    selection = [] if options.slow else ["-m", "not slow"]
    if pytest_arguments or not options.slow:
        # With arguments, one process keeps -s and --pdb working.
        os.execv(sys.executable, [*PYTEST, *selection, *(pytest_arguments or PARALLEL_OPTIONS)])
    exit_statuses = [
        subprocess.call([*PYTEST, "-m", "not exclusive", *PARALLEL_OPTIONS]),
        subprocess.call([*PYTEST, "-m", "exclusive"]),
    ]
    sys.exit(any(exit_statuses))


if __name__ == "__main__":
    console.run_command_and_exit(main)
