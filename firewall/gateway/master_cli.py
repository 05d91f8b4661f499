"""Reloads or kills the running gateway."""

import os
import re
import select
import socket
import struct
import time

from clide.runtime import paths
from clide.util import processes
from firewall.common import layout

# Counts only while HAProxy is idle, since it shares its CPU time with the agent's programs.
_IDLE_TIMEOUT_SECONDS = 3
_TOTAL_TIMEOUT_SECONDS = 120
_PEER_CREDENTIALS = struct.Struct("3i")


class GatewayError(Exception):
    pass


class GatewayUnavailableError(GatewayError):
    """HAProxy did not respond. The same command may succeed later."""


def list_workers(*, old_only: bool = False) -> list[int]:
    process_list = send_command("show proc").partition(
        "# old workers" if old_only else "# workers"
    )[2]
    return list(map(int, re.findall(r"^(\d+) +worker", process_list, re.MULTILINE)))


def send_command(line: str, worker: int | None = None) -> str:
    try:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(_IDLE_TIMEOUT_SECONDS)
            connection.connect(str(paths.GATEWAY_MASTER_SOCKET))
            connection.sendall(f"{line}\n".encode())
            connection.shutdown(socket.SHUT_WR)
            response = _read_response(connection, worker)
    except OSError as error:
        raise GatewayUnavailableError(f"no response to `{line}`") from error
    if not response:  # The master closes the connection while it reloads.
        raise GatewayUnavailableError(f"no response to `{line}`")
    return response.decode("latin-1")


def _read_response(connection: socket.socket, worker: int | None) -> bytes:
    credentials = connection.getsockopt(
        socket.SOL_SOCKET, socket.SO_PEERCRED, _PEER_CREDENTIALS.size
    )
    pids = [_PEER_CREDENTIALS.unpack(credentials)[0], *([worker] if worker else [])]
    response = bytearray()
    started_at = last_busy_at = time.monotonic()
    while True:
        now = time.monotonic()
        if select.select([connection], [], [], 0.02)[0]:
            if not (chunk := connection.recv(1 << 16)):
                return bytes(response)
            response += chunk
            continue
        if worker and not response:
            os.kill(worker, 0)  # The master never responds for a worker that has exited.
        if any(map(processes.is_busy, pids)):
            last_busy_at = now
        if now - last_busy_at > _IDLE_TIMEOUT_SECONDS or now - started_at > _TOTAL_TIMEOUT_SECONDS:
            raise TimeoutError


def reload_gateway() -> None:
    """Reload the configuration. Open streams stay on the old worker."""
    response = send_command("reload")
    if not response.startswith("Success=1"):
        alerts = re.findall(r"\[ALERT\].*? : (.*)", response)
        raise GatewayError(alerts[0] if alerts else "HAProxy rejected the configuration")


def kill_gateway() -> None:
    """End every stream. The supervisor starts HAProxy again, from the configuration on disk."""
    import subprocess  # The watchdog imports this module, and never gets here.

    subprocess.run(["/usr/bin/pkill", "-KILL", "--uid", str(layout.GATEWAY_UID)], check=False)
