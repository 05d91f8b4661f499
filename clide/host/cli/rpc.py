"""Sends RPC requests to a container's sockets, through `docker exec` and `clide-rpc`."""

import subprocess
from collections.abc import Sequence
from pathlib import Path

from clide.host.cli import process
from clide.ipc import protocol
from clide.ipc.protocol import ProgressCallback, Request, Result

VERSION_TEMPLATE = f'{{{{.Label "{protocol.VERSION_LABEL}"}}}}'


def require_same_version(version_label: str) -> None:
    """Raise ConflictError unless a container or image with this label has our protocol version."""
    box_version = int(version_label) if version_label.isdecimal() else 1
    if box_version != protocol.VERSION:
        raise protocol.build_version_error(protocol.VERSION, box_version)


def require_current_image(tag: str) -> None:
    template = f'{{{{index .Config.Labels "{protocol.VERSION_LABEL}"}}}}'
    result = process.capture_output(
        ["docker", "image", "inspect", f"--format={template}", "--", tag]
    )
    require_same_version(result.stdout.strip())


def build_pump_command(
    container: str, socket_path: Path, user: str = "0", timeout_seconds: int | None = None
) -> list[str]:
    """Return a command line whose stdin and stdout are connected to `socket_path`."""
    options = [f"--timeout={timeout_seconds}"] if timeout_seconds else []
    docker_exec = ["docker", "exec", f"--user={user}", "--interactive", container]
    return [*docker_exec, "clide-rpc", *options, socket_path.as_posix()]


def send_request(
    pump_command: Sequence[str],
    request: Request[Result],
    no_response_message: str,
    on_progress: ProgressCallback | None = None,
) -> Result:
    from clide.ipc.client import ResponseReader  # Most commands need not import socket.

    with subprocess.Popen(
        pump_command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as pump:
        assert pump.stdin and pump.stdout  # noqa: PT018 - for mypy
        with process.suppress_broken_pipe(), pump.stdin:
            pump.stdin.write(protocol.encode_request(request))
        return ResponseReader[Result](pump.stdout, no_response_message).read_result(on_progress)
