import json
import os
import sys

from clide.agent.headless import shell, turn, working_directory
from clide.ipc import runner
from clide.lib.guard.context import WORKSPACE
from clide.util.errors import ClideError


def handle_request(workspace: str) -> None:
    try:
        # Nothing follows the request until the runner sends a prompt, so nothing more is buffered.
        request = json.loads(sys.stdin.buffer.readline())
        directory = working_directory.enter_directory(workspace, request["directory"])
        match request:
            case {"version": runner.VERSION, "turn": dict(fields)}:
                runner.write_event(end=turn.run_turn(**fields))
            case {"version": runner.VERSION, "shell": str(command)}:
                runner.write_event(end={"status": shell.run_shell_command(command)})
            case {"version": runner.VERSION}:
                runner.write_event(end={"directory": directory})
    except ClideError as error:
        runner.write_event(rejection=str(error))
    except Exception as error:
        runner.write_event(fault=f"{type(error).__name__}: {error}"[:200])


if __name__ == "__main__":
    handle_request(WORKSPACE)
    os._exit(0)
