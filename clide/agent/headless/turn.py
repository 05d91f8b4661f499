"""Runs one prompt through the launcher, and forwards the CLI's events."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from clide.agent.headless import usage
from clide.agent.headless.child_process import ChildProcess
from clide.agent.launcher.main import launch_agent
from clide.ipc import runner
from clide.lib.agent_adapters import load_adapter
from clide.lib.agent_adapters.headless import HeadlessSession

NEW_SESSION_NOTICE = "The agent no longer has the earlier conversation, so this is a new one.\n\n"
# A tool's result may contain an image.
_MAX_LINE_BYTES = 32 << 20
_MAX_STDERR_BYTES = 8 << 10
_MAX_ERROR_LENGTH = 500


def run_turn(
    agent: str, mode: str, prompt: str, session: str | None, skill: str | None
) -> dict[str, object]:
    os.environ["CLIDE_MODE"] = mode
    headless_session = load_adapter(agent).Session(session)
    exit_status, stderr = _run_cli(agent, headless_session, prompt, skill)
    if (
        session
        and not headless_session.has_output
        and re.search(
            headless_session.missing_session_pattern, headless_session.error_message + stderr
        )
    ):
        runner.write_event(text=NEW_SESSION_NOTICE)
        result = run_turn(agent, mode, prompt, None, skill)
        return result | {"reply": f"{NEW_SESSION_NOTICE}{result['reply']}"}
    has_failed = exit_status or headless_session.error_message or not headless_session.is_finished
    cause = (
        _extract_error_line(stderr)
        if exit_status >= 0
        else "It was killed, possibly because it ran out of memory."
    )
    error_message = (
        headless_session.error_message
        or cause
        or f"It ended with status {exit_status} and no answer."
    )
    return {
        "reply": headless_session.reply,
        "problem": error_message[:_MAX_ERROR_LENGTH] if has_failed else None,
        **_get_turn_usage(headless_session),
    }


def _run_cli(
    agent: str, headless_session: HeadlessSession, prompt: str, skill: str | None
) -> tuple[int, str]:
    arguments = headless_session.build_arguments()
    process = ChildProcess(lambda: launch_agent(agent, arguments))
    headless_session.send_prompt(process, prompt, skill)
    event_parser, decision_parser, stderr = _JsonLineParser(), _JsonLineParser(), b""
    for stream_name, chunk in process.read_chunks():
        if stream_name == "errors":
            stderr = (stderr + chunk)[-_MAX_STDERR_BYTES:]
        elif stream_name == "chat":
            for decision in decision_parser.parse_chunk(chunk):
                headless_session.send_permission_decision(decision["ask"], decision["allow"])
        else:
            for event in event_parser.parse_chunk(chunk):
                headless_session.handle_event(event)
    return process.exit_status, stderr.decode(errors="replace")


def _get_turn_usage(headless_session: HeadlessSession) -> dict[str, float]:
    reported_usage = {name: value for name, value in headless_session.usage.items() if value}
    is_cumulative = reported_usage and headless_session.is_usage_cumulative
    return (
        usage.compute_turn_usage(headless_session.session_id, reported_usage)
        if is_cumulative and headless_session.session_id
        else reported_usage
    )


def _extract_error_line(stderr: str) -> str:
    """Advice or a stack trace may follow the line that names the error."""
    lines = re.sub(r"\x1b\[[0-9;]*m", "", stderr).strip().splitlines()
    error_lines = [line for line in lines if re.match(r"(?i)error\b", line)]
    return "".join((error_lines or lines)[-1:]).removeprefix("clide: ")


class _JsonLineParser:
    """Parses one JSON object per line, and ignores all other output."""

    def __init__(self) -> None:
        self._buffer = bytearray()

    def parse_chunk(self, chunk: bytes) -> Iterator[dict[str, Any]]:
        *line_ends, remainder = chunk.split(b"\n")
        for line_end in line_ends:
            line, self._buffer, value = self._buffer + line_end, bytearray(), None
            with suppress(ValueError, RecursionError):
                value = json.loads(line.decode(errors="replace"))
            if isinstance(value, dict):
                yield value
        if len(self._buffer) < _MAX_LINE_BYTES:
            self._buffer += remainder
