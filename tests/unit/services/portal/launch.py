"""Starts the portal as the supervisor does: launch.py CONFIG_JSON PAGE_DIR DESCRIPTOR..."""

import fcntl
import os
import sys
from pathlib import Path

from clide.lib.portal_config import PortalConfig
from clide.runtime import inherited
from clide.services.portal.server import run_server
from clide.util.config_json import decode_config

if __name__ == "__main__":
    config, page_directory, *inherited_fds = sys.argv[1:]
    high_fds = [fcntl.fcntl(int(fd), fcntl.F_DUPFD, 100) for fd in inherited_fds]
    for target, fd in enumerate(high_fds, inherited.FIRST_FD):
        os.dup2(fd, target)
    run_server(decode_config(config, PortalConfig), Path(page_directory))
