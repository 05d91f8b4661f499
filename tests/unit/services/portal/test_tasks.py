"""The real portal, `clide run` and the real task service, with a fake turn runner."""

import asyncio
import base64
import errno
import http.client
import json
import os
import re
import signal
import stat
import subprocess
import sys
import threading
from dataclasses import replace
from pathlib import Path

import httpx
import jsonschema
import pytest
from openapi_spec_validator import validate

from clide.host.cli import task_run
from clide.host.cli import tasks as host_side
from clide.host.verify.waiting import wait_until
from clide.ipc import tasks
from clide.lib.chat.attachment_limits import MAX_ATTACHMENT_BYTES
from clide.lib.chat.config import ChatConfig
from clide.services.chat.inbox import store
from clide.services.chat.inbox.store import Inbox
from clide.services.chat.tasks import manager, server, tracker
from clide.services.chat.tasks import store as tasks_store
from clide.services.chat.turns.events import (
    PermissionRequest,
    PostedFile,
    PostedText,
    Started,
    TurnResult,
)
from clide.util.errors import ClideError, InvalidInputError
from clide.util.sizes import MIB
from tests.unit.services.portal.harness import ORIGIN, create_listener

PAGE = b"<script>alert(1)</script>"


class FakeTurnRunner:
    def __init__(self):
        self.turns, self.stop_events, self.post_errors = [], {}, []

    async def validate_options(self, agent, mode, directory):
        if agent == "absent":
            raise InvalidInputError("There is no such agent.")
        return directory.removeprefix("/workspace/")

    async def run_turn(self, turn, listener):
        self.turns.append(turn)
        await listener.on_event(Started())
        for token in turn.prompt.split():
            if token == "post":
                try:
                    await listener.on_event(PostedText("half\x1b[2J way\ud800"))
                    await listener.on_event(PostedFile('../é"\r\n.html', PAGE))
                except ClideError as error:
                    self.post_errors.append(str(error))
            elif token in ("Bash", "Write"):
                assert not await listener.request_permission(PermissionRequest(token, "the detail"))
            elif token == "hold":
                await self.stop_events.setdefault(turn.conversation_id, asyncio.Event()).wait()
                return TurnResult("stopped")
            elif token == "crash":
                raise RuntimeError
        return TurnResult("done", "All\r\n\tdone.\x07", seconds=1.5, cost_usd=0.25)

    def stop_conversation(self, conversation):
        if stop_event := self.stop_events.pop(conversation, None):
            stop_event.set()
        return bool(stop_event)


class TaskServiceThread:
    def __init__(self, directory):
        self.directory, self.config, self.socket = directory, ChatConfig(), directory / "tasks.sock"
        self.inbox, self.records = directory / "inbox", directory / "tasks"
        self.inbox.mkdir()
        self._listener = create_listener(self.socket)
        self.start()

    def start(self):
        self.runner, ready = FakeTurnRunner(), threading.Event()

        async def run_server():
            self.loop, self._stop_event = asyncio.get_running_loop(), asyncio.Event()
            task_store = tasks_store.TaskStore(self.records)
            self.manager = manager.TaskManager(
                lambda: self.config, self.runner, Inbox(self.inbox), task_store
            )
            task_server = await server.TaskServer(self.manager).start(self._listener.dup())
            ready.set()
            await self._stop_event.wait()
            task_server.close()

        self._thread = threading.Thread(target=asyncio.run, args=(run_server(),))
        self._thread.start()
        ready.wait()

    def stop(self):
        self.loop.call_soon_threadsafe(self._stop_event.set)
        self._thread.join()

    def restart(self):
        self.stop()
        self.start()

    def close(self):
        self.stop()
        self._listener.close()

    @property
    def rpc_command(self):
        return [sys.executable, "-c", "from clide.ipc.cli import main; main()", str(self.socket)]


@pytest.fixture
def service(directory, cleanup):
    task_service = TaskServiceThread(directory)
    cleanup.callback(task_service.close)
    return task_service


@pytest.fixture
def portal(start_portal, service):
    return start_portal(tasks_socket=str(service.socket))


@pytest.fixture
def api(portal, cleanup):
    headers = {"Cookie": portal.log_in(), "Origin": ORIGIN, "Host": ORIGIN.partition("//")[2]}
    client = httpx.Client(
        base_url=f"{portal.tcp_url}/api/", headers=headers, trust_env=False, timeout=20
    )
    client.headers["X-CSRF-Token"] = client.get("session").json()["csrf"]
    cleanup.callback(client.close)
    return client


def build_attachment(name, data):
    return {"attachments": [{"filename": name, "data": base64.encodebytes(data).decode()}]}


def submit_task(api, prompt, **fields):
    response = api.post("ingest", json={"prompt": prompt, **fields})
    assert response.status_code == 202, response.text
    return f"ingest/{response.json()['id']}"


def run_task(api, prompt, **fields):
    return api.get(submit_task(api, prompt, **fields), params={"wait": 20}).json()


def test_task_result_and_posts_survive_restart(api, service):
    task = run_task(
        api, "post", path="/workspace/sub", mode="plan", **build_attachment("../a.txt", b"x" * 99)
    )
    [turn], [file] = service.runner.turns, service.inbox.glob("*/*")
    assert (turn.working_directory, turn.mode, turn.agent, turn.user) == (
        "sub",
        "plan",
        "claude",
        "opérateur",
    )
    assert turn.prompt.endswith(str(file))
    assert (file.name, file.read_bytes()) == ("a.txt", b"x" * 99)
    assert (task["state"], task["seconds"], task["cost_usd"]) == ("done", 1.5, 0.25)

    service.restart()
    assert api.get(f"ingest/{task['id']}").json() == task
    posted = api.get(f"ingest/{task['id']}/files/{task['posts'][1]['file']}")
    assert (posted.content, posted.headers["content-type"]) == (PAGE, "application/octet-stream")
    assert posted.headers["content-disposition"] == "attachment; filename*=UTF-8''%C3%A9.html"
    assert posted.headers["x-content-type-options"] == "nosniff"
    assert {stat.S_IMODE(path.stat().st_mode) for path in service.records.glob("*/*")} == {0o600}
    for absent in (
        f"{task['id']}/files/0",
        f"{task['id']}/files/task.json",
        "0" * 32,
        "%2e%2e",
        "%00",
    ):
        assert api.get(f"ingest/{absent}").status_code == 404

    document = api.get("openapi.json").json()
    validate(document)
    operation = document["paths"]["/api/ingest"]["post"]
    for value, spec in (
        (task, operation["responses"]["202"]),
        ({"prompt": "a"}, operation["requestBody"]),
    ):
        jsonschema.validate(value, document | spec["content"]["application/json"]["schema"])

    assert api.delete(f"ingest/{task['id']}").status_code == 204
    assert [*service.records.iterdir(), *service.inbox.iterdir()] == []


def test_stopped_chat_service_is_503(api, service):
    service.socket.unlink()
    response = api.post("ingest", json={"prompt": "a"})
    assert (response.status_code, response.json()["code"]) == (503, "unavailable")


def test_error_bodies_have_the_code_of_their_status(api):
    document = api.get("openapi.json").json()
    error_description = document["paths"]["/api/ingest"]["post"]["responses"]["default"]
    schema = document | error_description["content"]["application/json"]["schema"]
    for response, status, code in (
        (api.post("ingest", json={"prompt": ""}), 400, "invalid"),
        (api.get("session", headers={"Cookie": ""}), 401, "unauthorized"),
        (api.delete("ingest/a", headers={"X-CSRF-Token": "wrong"}), 403, "forbidden"),
        (api.get("ingest/absent"), 404, "not_found"),
        (api.post("ingest", content=iter([b"{}"])), 411, "length_required"),
    ):
        assert (response.status_code, response.json()["code"]) == (status, code)
        assert f"`{code}` {status}" in error_description["description"]
        jsonschema.validate(response.json(), schema)


def test_task_state_is_stopped_interrupted_or_failed(api, service, monkeypatch):
    monkeypatch.setattr(manager, "MAX_UNFINISHED_COUNT", 2)
    stopped, interrupted = submit_task(api, "hold"), submit_task(api, "post hold")
    wait_until(lambda: len(service.runner.stop_events) == 2)
    assert api.post("ingest", json={"prompt": "a"}).status_code == 429
    assert api.delete(stopped).status_code == 409
    for _ in range(2):
        assert api.post(f"{stopped}/stop").json()["state"] == "stopped"
    assert api.get(interrupted).json()["state"] == "running"
    service.restart()
    task = api.get(interrupted, params={"wait": 60}).json()
    assert (task["state"], len(task["posts"])) == ("interrupted", 2)
    assert "restarted" in task["problem"]
    assert run_task(api, "crash")["state"] == "failed"


def test_invalid_input_returns_400_and_stores_nothing(api, service):
    service.config = replace(service.config, modes=("acceptEdits",), task_mode="acceptEdits")
    attachments = build_attachment("a", b"a")["attachments"]
    for body, expected_message in (
        ({}, "prompt"),
        ({"prompt": " "}, "empty"),
        ({"prompt": "a" * (tasks.MAX_PROMPT_LENGTH + 1)}, "Attach it"),
        ({"prompt": "a", "mdoe": "plan"}, "mdoe"),
        ({"prompt": "a", "mode": "bypassPermissions"}, "Choose from acceptEdits"),
        ({"prompt": "a", "agent": "absent", "attachments": attachments}, "no such agent"),
        ({"prompt": "a", "attachments": attachments * 21}, "over 20 files"),
        (
            {"prompt": "a", "attachments": [*attachments, {"filename": "b", "data": "a-_é"}]},
            "not base64",
        ),
        ({"prompt": "\ud800"}, "Invalid request body"),
        (b'{"prompt": "\xff"}', "Invalid request body"),
        (b"", "Invalid request body"),
    ):
        response = api.post("ingest", content=body if isinstance(body, bytes) else json.dumps(body))
        assert (response.status_code, expected_message in response.json()["error"]) == (
            400,
            True,
        ), response.text
    for wait in ("61", "-1", "nan", ""):
        assert api.get("ingest/a", params={"wait": wait}).status_code == 400
    assert [*service.records.glob("*"), *service.inbox.iterdir(), *service.runner.turns] == []


def test_oversized_chunked_or_stalled_body_is_rejected(api, monkeypatch):
    monkeypatch.setattr(server, "READ_TIMEOUT_SECONDS", 0.01)
    for header, status in (
        ({"Content-Length": tasks.MAX_BODY_BYTES + 1}, 413),
        ({"Transfer-Encoding": "chunked"}, 411),
        ({"Content-Length": 2}, 408),
    ):
        connection = http.client.HTTPConnection(api.base_url.host, api.base_url.port, timeout=20)
        connection.request("POST", "/api/ingest", headers={**api.headers, **header}, body=iter(()))
        assert connection.getresponse().status == status
        connection.close()


@pytest.mark.slow
def test_maximum_body_is_streamed_with_bounded_memory(api, portal, service):
    def get_peak_rss_kib():
        return int(
            re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{portal.process.pid}/status").read_text())[1]
        )

    before, data = get_peak_rss_kib(), os.urandom(MAX_ATTACHMENT_BYTES)
    assert run_task(api, "a", **build_attachment("a", data))["state"] == "done"
    assert next(service.inbox.glob("*/a")).read_bytes() == data
    assert (get_peak_rss_kib() - before) * 1024 < 8 * MIB
    response = api.post("ingest", json={"prompt": "a", **build_attachment("a", data + b"x")})
    assert "over 50 MiB" in response.json()["error"]


def test_full_disk_accepts_no_task_and_loses_no_result(api, service, monkeypatch):
    def raise_enospc(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(tracker, "SAVE_RETRY_SECONDS", 0.01)
    task = submit_task(api, "hold")
    with monkeypatch.context() as patch:
        patch.setattr("os.fsync", raise_enospc)
        assert (
            api.post("ingest", json={"prompt": "a", **build_attachment("a", b"")}).status_code
            == 507
        )
        assert (len(list(service.records.iterdir())), list(service.inbox.iterdir())) == (1, [])
        assert api.post(f"{task}/stop").json()["state"] == "stopped"
    wait_until(lambda: "stopped" in next(service.records.glob("*/task.json")).read_text())
    service.restart()
    assert api.get(task).json()["state"] == "stopped"


def test_eviction_removes_only_finished_or_expired_tasks(api, service, monkeypatch):
    monkeypatch.setattr(store, "MAX_INBOX_BYTES", MIB)
    large = build_attachment("a", bytes(MIB // 2))
    old = run_task(api, "a", **large)["id"]
    running_task = submit_task(api, "hold", **large)
    assert api.post("ingest", json={"prompt": "a", **large}).status_code == 507
    assert api.get(f"ingest/{old}").json()["state"] == "done"
    service.config = replace(service.config, keep_seconds=0)
    assert api.get(f"ingest/{old}").status_code == 404
    asyncio.run_coroutine_threadsafe(service.manager.delete_expired_tasks(), service.loop).result()
    assert [f"ingest/{directory.name}" for directory in service.records.iterdir()] == [running_task]
    assert len(list(service.inbox.glob("*/a"))) == 1


def test_task_uses_task_mode_even_if_chat_may_not(service, monkeypatch):
    monkeypatch.setattr("signal.signal", lambda *_: None)
    service.config = replace(service.config, mode="plan", modes=("plan",))
    task = host_side.follow_task(service.rpc_command, {"prompt": "a"})
    assert task["mode"] == service.runner.turns[0].mode == "bypassPermissions"


def test_run_escapes_output_and_reports_denied_tools(service, capsys, monkeypatch):
    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.setattr(tracker, "MAX_POST_COUNT", 2)
    service.config = replace(service.config, modes=("default", "acceptEdits"), task_mode="default")
    request = {"prompt": "post post Write Bash Bash", "mode": "default"}
    task = host_side.follow_task(service.rpc_command, request)
    task_run.print_task(task)
    out, err = capsys.readouterr()
    assert out == "half\\x1b[2J way\\ud800\nAll\n\tdone.\\x07\n"
    assert [denial["mode"] for denial in task["refused"]] == ["acceptEdits", "bypassPermissions"]
    assert 'Write "the detail". The mode acceptEdits would allow it.' in err
    assert "CLIDE_CHAT_MODES leaves that out" in err
    assert task_run.get_exit_status(task) == 3
    assert "accepts 2 posts" in service.runner.post_errors[0]
    with pytest.raises(InvalidInputError, match="no such agent"):
        host_side.follow_task(service.rpc_command, {"prompt": "a", "agent": "absent"})


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGKILL, None])
def test_task_and_run_end_together(service, signal_number):
    code = (
        "from clide.host.cli.tasks import follow_task;import signal; signal.signal(2,"
        f" signal.default_int_handler);print(follow_task({service.rpc_command},"
        " dict(prompt='hold'))['state'])"
    )
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen([sys.executable, "-c", code], **pipes) as client:
        wait_until(lambda: service.runner.stop_events)
        client.send_signal(signal_number) if signal_number else service.restart()
        output = client.communicate(timeout=20)[0]
    wait_until(lambda: not service.runner.stop_events)
    assert {signal.SIGINT: "stopped", signal.SIGKILL: "", None: "cut short"}[
        signal_number
    ] in output
