"""`!command`: the guard evaluates it like an agent's command, and then bash runs it."""

import codecs
import os

from clide.agent.headless.child_process import ChildProcess
from clide.ipc import runner
from clide.lib.agent_adapters import HOOK_PATH
from clide.util.errors import PermissionDeniedError


def run_shell_command(command: str) -> int:
    _check_with_guard(command)

    def exec_bash() -> None:
        os.dup2(1, 2)
        os.execv("/bin/bash", ["bash", "-c", "--", command])

    bash, decoder = ChildProcess(exec_bash), codecs.getincrementaldecoder("utf-8")("replace")
    bash.close_input()
    sent_length = 0
    for _, chunk in bash.read_chunks():
        if sent_length <= runner.MAX_OUTPUT_LENGTH and (text := decoder.decode(chunk)):
            runner.write_event(text=text[: runner.MAX_TEXT_LENGTH])
            sent_length += len(text)
    return bash.exit_status if bash.exit_status >= 0 else 128 - bash.exit_status


def _check_with_guard(command: str) -> None:
    guard = ChildProcess(lambda: os.execv(HOOK_PATH, [HOOK_PATH, "chat"]))
    call = {"tool_name": "Bash", "tool_input": {"command": command}, "cwd": os.getcwd()}
    guard.write_input(runner.encode_line(call))
    guard.close_input()
    reason = b"".join(chunk for _, chunk in guard.read_chunks())
    if guard.exit_status:
        raise PermissionDeniedError(reason.decode(errors="replace"))
