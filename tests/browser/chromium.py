"""Launches Chromium, which runs outside the sealed lab, with access to loopback only."""

import errno
import os
import shlex
import shutil
import socket
import sys
from pathlib import Path

LOOPBACK_EXCLUSIONS = "EXCLUDE 127.0.0.1, EXCLUDE localhost, EXCLUDE *.localhost"
OFFLINE_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-domain-reliability",
    "--disable-sync",
    f"--host-resolver-rules=MAP * ~NOTFOUND, {LOOPBACK_EXCLUSIONS}",
    "--no-pings",
    "--no-proxy-server",
]


def write_launcher_script(directory: Path) -> Path:
    chromium = shutil.which("chromium")
    assert chromium, "The browser tests need chromium on PATH."
    script = directory / "chromium"
    command = shlex.join([sys.executable, "-P", __file__, chromium, *OFFLINE_FLAGS])
    script.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    script.chmod(0o755)
    return script


def _block_netlink_route_sockets() -> None:
    """Chromium aborts its requests, even to loopback, when the host's addresses change, as they
    do for seconds after any container starts. No flag disables its netlink listener."""
    import pyseccomp as seccomp

    syscall_filter = seccomp.SyscallFilter(seccomp.ALLOW)
    family = seccomp.Arg(0, seccomp.EQ, socket.AF_NETLINK)
    protocol = seccomp.Arg(2, seccomp.EQ, socket.NETLINK_ROUTE)
    syscall_filter.add_rule(seccomp.ERRNO(errno.EAFNOSUPPORT), "socket", family, protocol)
    syscall_filter.load()


if __name__ == "__main__":
    if sys.platform == "linux":
        _block_netlink_route_sockets()
    os.execv(sys.argv[1], sys.argv[1:])
