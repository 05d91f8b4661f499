"""The host command, in a Python that is stripped of what Windows lacks."""

import os
import subprocess
import sys

REMOVE_POSIX_PROGRAM = """
# These choose by platform as they load, and would ask for Windows' own modules.
import asyncio, ctypes, docker, http.server, shutil, sqlite3, subprocess, sysconfig, tempfile, typer
import filelock, zoneinfo
import os, signal, socket, sys, types
# filelock has chosen its POSIX backend, so it keeps a complete copy of os.
for name, module in sys.modules.items():
    if name.startswith("filelock.") and hasattr(module, "os"):
        module.os = types.SimpleNamespace(**vars(os))
sys.modules |= dict.fromkeys("fcntl grp pty pwd resource termios tty uvloop".split())
for module, names in {
    os: "getuid geteuid getgid chown fchown fchmod fork killpg O_NOFOLLOW O_NONBLOCK O_PATH",
    signal: "SIGALRM SIGHUP SIGKILL SIGPIPE SIGQUIT SIGUSR1 SIGUSR2 SIGWINCH",
    socket: "AF_UNIX",
}.items():
    for name in names.split():
        delattr(module, name)
sys.platform = "win32"
"""
RUN_CLIDE_PROGRAM = """
import importlib, pkgutil, threading
from pathlib import Path
import clide.cli, clide.host.cli, clide.host.verify.run
for module in pkgutil.walk_packages(clide.host.cli.__path__, "clide.host.cli."):
    importlib.import_module(module.name)

from clide.util import locks
def acquire_second_lock():
    with locks.acquire_lock(Path.cwd()):
        print("second")
with locks.acquire_lock(Path.cwd()):
    waiter = threading.Thread(target=acquire_second_lock)
    waiter.start()
    waiter.join(0.05)
    print("first")
waiter.join()

sys.argv = ["clide", "up", "--no-start"]
clide.cli.main()
"""


def test_every_module_loads_and_settings_are_written_under_a_lock(tmp_path, pytestconfig):
    (project := tmp_path / "project").mkdir()
    path_variables = {
        "HOME": tmp_path / "home",
        "TMPDIR": tmp_path,
        "PYTHONPATH": pytestconfig.rootpath,
    }
    result = subprocess.run(
        [sys.executable, "-c", REMOVE_POSIX_PROGRAM + RUN_CLIDE_PROGRAM],
        cwd=project,
        env={"PATH": os.environ["PATH"]} | path_variables,
        capture_output=True,
        text=True,
        check=False,
    )
    assert (result.returncode, result.stdout) == (0, "first\nsecond\n"), result.stderr
    (settings,) = tmp_path.glob("home/.config/clide/projects/*/.env")
    assert f"PROJECT_DIR='{project}'" in settings.read_text()
