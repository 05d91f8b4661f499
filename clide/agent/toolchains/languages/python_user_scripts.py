"""Runs a script in ~/.local/bin, such as pytest, on the working directory's interpreter.

Every version's pip writes the same script, with its own interpreter in the first line. A .pth file
loads this module in the project's Python, so it uses only the standard library of Python 3.7.
"""

import glob
import os
import subprocess
import sys

_QUERY = "import site, sys; print(sys.executable); print(site.getusersitepackages())"


def select_interpreter(shim: str) -> None:
    script = sys.argv[0]
    with open(script, "rb") as file:
        # Otherwise the caller named this interpreter.
        if file.readline().strip() != b"#!" + os.fsencode(sys.executable):
            return
    result = subprocess.run(
        [shim, "-c", _QUERY], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, check=False
    )
    if result.returncode:  # The shim has printed the cause.
        return
    executable, site_directory = os.fsdecode(result.stdout).splitlines()[-2:]
    if os.path.realpath(executable) == os.path.realpath(sys.executable):
        return
    name = os.path.basename(script)
    if _has_script(site_directory, name):
        os.execv(shim, [shim, *sys.argv])
    sys.stderr.write(
        f"clide: {name} runs on Python {sys.version.split()[0]}, since this directory's Python"
        " lacks it. Run `pip install` for its package here.\n"
    )


def _has_script(site_directory: str, name: str) -> bool:
    for path in glob.glob(f"{glob.escape(site_directory)}/*.dist-info/RECORD"):
        with open(path, "rb") as file:
            if os.fsencode(f"../bin/{name},") in file.read():
                return True
    return False
