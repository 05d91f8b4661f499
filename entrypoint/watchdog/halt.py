"""Kills all of the agent's processes in one system call, which a fork loop cannot evade."""

import ctypes
import logging
import os
import signal
import socket
from contextlib import suppress
from threading import Thread
from typing import NoReturn, TextIO

from clide.runtime import paths
from clide.util.config_json import decode_fields
from entrypoint.common import thread_identity
from entrypoint.watchdog import pause

# No process has it, and it is below any uid that the agent can have.
_UNUSED_UID = 400
_PAUSED_PIDS_PATH = paths.HALT_SOCKET.with_name("paused-pids")

log = logging.getLogger(__name__)


def serve_halt_requests(listener: socket.socket) -> NoReturn:
    """Run in a dedicated thread, started in advance: during a fork bomb, exec is slow.

    Only root and the portal can connect, and the connection itself is the request.
    """
    # The real and effective uids select which processes the signal reaches. With 0 as the saved
    # uid, the agent can neither signal this thread nor lower its priority.
    boot, state_file = decode_fields(paths.BOOT.read_text(), "fields"), _PAUSED_PIDS_PATH.open("a+")
    halt_record = paths.HALT_RECORD.open("ab", buffering=0)
    # /proc shows a process's descriptors only to its own file system uid and gid.
    ctypes.CDLL(None).setfsgid(ctypes.c_uint(boot["gid"]))
    thread_identity.set_uids(real=_UNUSED_UID, effective=boot["uid"])
    if paths.has_sidecar():
        _start_pause_thread(state_file, boot["uid"])
    while True:
        with listener.accept()[0] as client, suppress(ConnectionError):
            with suppress(ProcessLookupError):
                os.kill(-1, signal.SIGKILL)
            with suppress(OSError):
                halt_record.write(b"\n")
            client.sendall(b"ok\n")
            log.info("Every program of the agent's was ended.")


def _start_pause_thread(state_file: TextIO, agent_uid: int) -> None:
    """The new thread inherits the credentials of the calling one."""
    libc = ctypes.CDLL(None)

    def connect_as_root() -> socket.socket:
        connection = socket.socket(socket.AF_UNIX)
        libc.setfsuid(0)
        try:
            connection.connect(str(paths.PAUSE_SOCKET))
        except OSError:
            connection.close()
            raise
        finally:
            libc.setfsuid(ctypes.c_uint(agent_uid))
        return connection

    Thread(target=pause.serve_requests, args=[connect_as_root, state_file], daemon=True).start()
