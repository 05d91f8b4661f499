"""Runs the real spawner with a fake runner that executes each prompt or command as Python."""

import asyncio
import json
import os
import socket
import subprocess
import sys
from itertools import count

import pytest

from clide.lib.audit_log.audit_logger import AuditLogger
from clide.services.chat.turns.events import Turn
from clide.services.chat.turns.service import TurnPaths, TurnService

_SPAWNER_SCRIPT = """
import os, socket, sys
from entrypoint.spawner.__main__ import serve_requests
listener, probe = (socket.socket(fileno=int(fd)) for fd in sys.argv[1:3])
runner_argv = [sys.executable, "-c", sys.argv[3]]
while True:
    serve_requests(listener, probe, lambda: os.execv(sys.executable, runner_argv))
"""
_RUNNER_SCRIPT = """
import json, os, signal, sys, time
from clide.ipc.runner import write_event as send

def end(reply="", **fields):
    send(end={"reply": reply, "problem": None, **fields})

request = json.loads(input())
exec(request["turn"]["prompt"] if "turn" in request else request.get("shell", request["directory"]))
"""


class RecordingListener:
    def __init__(self):
        self.events = []

    async def on_event(self, event):
        self.events.append(event)

    async def request_permission(self, permission):
        self.events.append(permission)
        return permission.tool == "Good"

    def get_events(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    async def wait_for_event(self, kind):
        for _ in range(1000):
            if events := self.get_events(kind):
                return events[0]
            await asyncio.sleep(0.01)
        raise AssertionError(f"no {kind} in {self.events}")


class TurnHarness:
    def __init__(self, directory, spawner_socket):
        self.paths = TurnPaths(
            spawner_socket, directory / "workspace", directory, directory / "status.json"
        )
        self.paths.workspace.mkdir()
        for agent in ("claude", "codex", "gemini"):
            (directory / agent).touch()
        sources = {"anthropic": "key", "openai": "own login", "gemini": "none", "github": "key"}
        logins = [{"provider": name, "source": source} for name, source in sources.items()]
        self.paths.status_file.write_text(json.dumps({"logins": logins}))
        self._log_path, self._task_numbers = directory / "log", count()
        self.log_fd = os.open(self._log_path, os.O_WRONLY | os.O_CREAT)
        self.service = TurnService(AuditLogger(self.log_fd), self.paths)
        self.posts_socket = directory / "posts"

    def start_turn(self, code, conversation_id=None, listener=None, **fields):
        conversation_id = conversation_id or f"task:{next(self._task_numbers)}"
        listener = listener or RecordingListener()
        defaults = {"user": "ann", "agent": "claude", "mode": "plan", "working_directory": ""}
        turn = Turn(conversation_id, prompt=code, **defaults | fields)
        return asyncio.create_task(self.service.run_turn(turn, listener)), listener

    def run_turn(self, code, listener=None, **fields):
        async def run_with_post_server():
            with self.serve_posts():
                task, turn_listener = self.start_turn(code, listener=listener, **fields)
                return await task, turn_listener

        return asyncio.run(run_with_post_server())

    def serve_posts(self):
        self.posts_socket.unlink(missing_ok=True)
        listener = _open_listening_socket(self.posts_socket, socket.SOCK_SEQPACKET)
        self.service.serve_posts(listener)
        return listener

    def read_audit_events(self):
        return [json.loads(line) for line in self._log_path.read_text().splitlines()]


def _open_listening_socket(path, kind=socket.SOCK_STREAM):
    listener = socket.socket(socket.AF_UNIX, kind)
    listener.bind(str(path))
    listener.listen(128)
    return listener


@pytest.fixture(scope="session")
def spawner_socket(tmp_path_factory, pytestconfig):
    directory = tmp_path_factory.mktemp("turns")
    with (
        _open_listening_socket(directory / "orders") as spawner_listener,
        _open_listening_socket(directory / "probe") as probe,
    ):
        fds = [spawner_listener.fileno(), probe.fileno()]
        command = [sys.executable, "-c", _SPAWNER_SCRIPT, *map(str, fds), _RUNNER_SCRIPT]
        with subprocess.Popen(command, pass_fds=fds, cwd=pytestconfig.rootpath) as spawner:
            yield directory / "orders"
            spawner.kill()


@pytest.fixture
def harness(tmp_path_factory, spawner_socket):
    turn_harness = TurnHarness(tmp_path_factory.mktemp("harness"), spawner_socket)
    yield turn_harness
    os.close(turn_harness.log_fd)


@pytest.fixture
def listener():
    return RecordingListener()
