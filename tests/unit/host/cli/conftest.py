import os
import subprocess
import sys

import pytest


@pytest.fixture
def run_clide(open_checkout, pytestconfig):
    """Return a function that runs `clide` with a temporary configuration directory."""

    def run_command(*arguments, cwd=open_checkout.parent, input=""):  # noqa: A002 - as in subprocess
        return subprocess.run(
            [sys.executable, "-P", "-m", "clide.cli", *map(str, arguments)],
            env=os.environ | {"PYTHONPATH": str(pytestconfig.rootpath)},
            cwd=cwd,
            input=input,
            capture_output=True,
            text=True,
            check=False,
        )

    return run_command
