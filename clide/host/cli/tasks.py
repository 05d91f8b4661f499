"""Runs one task in the box, through the socket that the portal uses."""

import base64
import json
import signal
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from clide.host.cli import process
from clide.host.cli.box import Box
from clide.ipc import protocol, tasks
from clide.ipc.client import ResponseReader
from clide.ipc.protocol import NoResponseError
from clide.lib.chat.attachment_limits import MAX_ATTACHMENT_BYTES, validate_attachment_sizes
from clide.runtime import accounts, paths
from clide.util import console
from clide.util.errors import InvalidInputError, ServiceUnavailableError, escape_text, quote_text

# The colon distinguishes it from every login name.
USER = "host:run"


def read_attachments(files: Sequence[Path]) -> list[dict[str, str]]:
    sizes, attachments = [0] * len(files), []
    validate_attachment_sizes(sizes)
    for index, path in enumerate(files):
        try:
            with path.open("rb") as file:
                # A pipe has no size to check beforehand.
                data = file.read(MAX_ATTACHMENT_BYTES + 1)
        except OSError as error:
            message = (
                f"--file {quote_text(str(path))}: {error.strerror}. Name a file, or a zip of many."
            )
            raise InvalidInputError(message) from None
        sizes[index] = len(data)
        validate_attachment_sizes(sizes)
        name = path.name.encode(errors="replace").decode()
        attachments.append({"filename": name, "data": base64.b64encode(data).decode()})
    return attachments


def run_task(box: Box, new_task: dict[str, object]) -> dict[str, Any]:
    """The task stops when the pump's stdin closes, and so whenever this process exits."""
    return follow_task(box.build_rpc_command(paths.TASKS_SOCKET, accounts.PORTAL_USER), new_task)


def follow_task(pump_command: Sequence[str], new_task: dict[str, object]) -> dict[str, Any]:
    body, pipe = json.dumps(new_task).encode(), subprocess.PIPE
    # In a new session, or Ctrl-C would kill it before the response arrives.
    pump = subprocess.Popen(
        pump_command, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True
    )
    assert pump.stdin and pump.stdout and pump.stderr  # noqa: PT018 - for mypy
    with process.suppress_broken_pipe():
        pump.stdin.write(protocol.encode_request(tasks.FOLLOW(USER, len(body))) + body)
        pump.stdin.flush()

    def stop_task(*_: object, pump_stdin: Any = pump.stdin) -> None:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        console.print_message("Stopping the task.")
        with process.suppress_broken_pipe():
            pump_stdin.close()

    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
        signal.signal(signal.SIGINT, stop_task)
    try:
        header: tasks.BodyHeader = ResponseReader(pump.stdout, "No response.").read_result()
        task: dict[str, Any] = json.loads(pump.stdout.read(header["size"]))
    except (NoResponseError, ValueError):
        cause = process.get_last_line(pump.stderr.read().decode(errors="replace"))
        raise ServiceUnavailableError(
            "The task was cut short"
            f" ({escape_text(cause) or 'the box or its chat service stopped'})."
            " See what it changed with `clide diff`, and run this again."
        ) from None
    return task
