"""Runs turns in a box as the chat service does, without a chat platform."""

import json
import secrets
import subprocess
from types import SimpleNamespace

from clide.runtime import paths

_DRIVER_SCRIPT = """
import asyncio, json, os, sys
from dataclasses import asdict
from clide.lib.audit_log.audit_logger import AuditLogger
from clide.services.chat.turns.events import Turn
from clide.services.chat.turns.service import TurnService
from clide.util.errors import ClideError

request, events = json.load(sys.stdin), []

class Listener:
    async def on_event(self, event):
        events.append([type(event).__name__, *vars(event).values()])

    async def request_permission(self, permission):
        await self.on_event(permission)
        return permission.tool in request["allow"]

async def main():
    service = TurnService(AuditLogger(os.dup(1)))
    try:
        if "turn" in request:
            return asdict(await service.run_turn(Turn(**request["turn"]), Listener()))
        if "shell" in request:
            return asdict(await service.run_shell_command(*request["shell"]))
        return {"working_directory": await service.validate_options(*request["check"])}
    except ClideError as error:
        return {"rejection": str(error)}

print(json.dumps({**asyncio.run(main()), "events": events}))
"""


def run_turn(box, agent, prompt, allowed_tools=(), **fields):
    """`allowed_tools` lists the tools whose permission requests are granted."""
    turn = {
        "conversation_id": f"task:{secrets.token_hex(4)}",
        "user": "ann",
        "working_directory": "",
    }
    turn |= {"agent": agent, "mode": "bypassPermissions", "prompt": prompt} | fields
    return _run_driver(box, turn=turn, allow=allowed_tools)


def run_shell_command(box, command, working_directory=""):
    return _run_driver(box, shell=["task:1", "ann", working_directory, command])


def validate_options(box, agent, mode, working_directory):
    return _run_driver(box, check=[agent, mode, working_directory])


def get_events(result, kind):
    return [values for name, *values in result.events if name == kind]


def _run_driver(box, **request):
    command = ["docker", "exec", "-iu", "clide-chat", f"{box.name}-web-1", paths.PYTHON, "-Ic"]
    process = subprocess.run(
        [*command, _DRIVER_SCRIPT],
        input=json.dumps(request),
        capture_output=True,
        text=True,
        check=False,
    )
    assert process.returncode == 0, process.stderr
    *audit_events, result = map(json.loads, process.stdout.splitlines())
    return SimpleNamespace(**result, audit_events=audit_events)
