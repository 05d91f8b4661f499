"""Implements `clide run`. Scripts call it in loops, so this module does not import Typer."""

import json
import signal
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

from clide.host.cli import passthrough, tasks
from clide.ipc import tasks as ipc_tasks
from clide.util import console
from clide.util.error_statuses import EXIT_WRAPPER_FAILURE
from clide.util.errors import ClideError, InvalidInputError, escape_text, quote_text

EXIT_FAILED, EXIT_DENIED, EXIT_STOPPED = 1, 3, 128 + signal.SIGINT


def run_task(
    prompt: str | None,
    files: Sequence[Path] = (),
    agent: str | None = None,
    mode: str | None = None,
    path: str | None = None,
    *,
    as_json: bool = False,
) -> NoReturn:
    try:
        text, attachments = _read_prompt(prompt), tasks.read_attachments(files)
        box = passthrough.ensure_box_running(refresh_import=True)
        directory = passthrough.get_box_working_directory(box) or "" if path is None else path
        submission = {"prompt": text, "agent": agent, "mode": mode, "path": directory}
        task = tasks.run_task(box, {**submission, "attachments": attachments})
    except (ClideError, OSError) as error:
        console.print_message(console.describe_error(error))
        sys.exit(EXIT_WRAPPER_FAILURE)
    if as_json:
        print(json.dumps(task), flush=True)
    else:
        print_task(task)
    sys.exit(get_exit_status(task))


def _read_prompt(prompt: str | None) -> str:
    if prompt is None and sys.stdin.isatty():
        raise InvalidInputError(
            'Missing prompt. Pass one, as in clide run "Fix the tests", or pipe it in.'
        )
    try:
        if prompt is None or prompt == "-":
            sys.stdin.reconfigure(encoding="utf-8", errors="strict")  # type: ignore[union-attr]
            prompt = sys.stdin.read(ipc_tasks.MAX_PROMPT_LENGTH + 1)
        prompt.encode()
    except UnicodeError:
        raise InvalidInputError("The prompt is not UTF-8 text. Attach it with --file.") from None
    ipc_tasks.validate_prompt(prompt)
    return prompt


def print_task(task: dict[str, Any]) -> None:
    for post in task["posts"]:
        if post["file"] is None:
            _print_escaped_text(post["text"])
        else:
            console.print_message(f"The agent posted the file {quote_text(post['filename'])}.")
    if task["result"]:
        _print_escaped_text(task["result"])
    for denial in task["refused"]:
        tool_call = f"{escape_text(denial['tool'])} {quote_text(denial['detail'], 200)}"
        console.print_message(
            f"Denied, because no user was present to approve it: {tool_call}. {denial['advice']}"
        )
    if task["state"] != "done":
        console.print_message(escape_text(task["problem"] or f"The task has {task['state']}."))


def get_exit_status(task: dict[str, Any]) -> int:
    if task["state"] == "done":
        return EXIT_DENIED if task["refused"] else 0
    return EXIT_STOPPED if task["state"] == "stopped" else EXIT_FAILED


def _print_escaped_text(text: str) -> None:
    """Escape even for a pipe, which may lead to a terminal. --json has the exact text."""
    for line in text.replace("\r\n", "\n").removesuffix("\n").split("\n"):
        print("\t".join(map(escape_text, line.split("\t"))))
    sys.stdout.flush()
