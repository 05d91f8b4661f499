"""Tasks in a box with no chat platform, through Caddy and from the host, with the real agent."""

import base64
import json
import os
import signal
import subprocess

import httpx
import pytest

from clide.host.cli import projects
from clide.host.verify.waiting import wait_until
from clide.ipc.tasks import MAX_BODY_BYTES
from clide.lib.chat.attachment_limits import MAX_ATTACHMENT_BYTES
from clide.runtime import paths
from tests.lab.agents import DONE
from tests.lab.box import CLI

BYPASS_MODE = "bypassPermissions"


@pytest.fixture(scope="module")
def api(box):
    token = box.run_cli("token", "add", "tasks").stdout.strip()
    headers = {"Authorization": f"Bearer {token}"}
    with httpx.Client(
        base_url=f"{box.url}api/", headers=headers, trust_env=False, timeout=90
    ) as client:
        yield client
    box.run_cli("token", "revoke", "tasks")


def submit_task(api, prompt, files=None, **extra_fields):
    attachments = [
        {"filename": name, "data": base64.b64encode(data).decode()}
        for name, data in (files or {}).items()
    ]
    response = api.post(
        "ingest", json={"prompt": prompt, "attachments": attachments, **extra_fields}
    )
    assert response.status_code == 202, response.text
    return f"ingest/{response.json()['id']}"


@pytest.mark.slow
def test_task_reads_its_attachment_and_posts_a_file(box, api):
    prompt = f"RUN[cp {paths.INBOX}/*/sent.html task.html; clide post --file task.html]"
    path = submit_task(api, prompt, {"../sent.html": b"<b>sent</b>"}, mode=BYPASS_MODE)
    task = api.get(path, params={"wait": 60}).json()
    assert (task["state"], task["result"], task["refused"]) == ("done", DONE, []), task
    assert min(task["seconds"], task["cost_usd"]) > 0
    assert api.get(f"{path}/files/{task['posts'][0]['file']}").content == b"<b>sent</b>"
    for denied in (
        f"ls {paths.CHAT_STATE}/tasks",
        f"cd {paths.INBOX}/task-*/ && ln -s /tmp link",
        f"rm {paths.INBOX}/*/sent.html",
        f"python3 -c \"import socket; socket.socket(1).connect('{paths.TASKS_SOCKET}')\"",
    ):
        assert "Permission denied" in box.run_as_agent(denied).stderr, denied
    assert api.delete(path).status_code == 204
    box.run_as_agent("rm task.html")


@pytest.mark.slow
def test_run_writes_file_and_reports_denied_tools(box, tmp_path, monkeypatch):
    prompt = "WRITE[/workspace/ran.txt] RUN[python3 -c pass]"
    result = box.run_cli("run", "--mode=acceptEdits", input=prompt)
    assert (result.returncode, result.stdout) == (3, f"{DONE}\n"), result.stderr
    assert "python3 -c pass" in result.stderr
    assert f"The mode {BYPASS_MODE} would allow it." in result.stderr
    assert box.run_as_agent("rm ran.txt").succeeded
    assert box.run_as_agent("mkdir -p ran").succeeded
    env = box.cli_environment | {"XDG_CONFIG_HOME": str(tmp_path)}
    for name in ("XDG_CONFIG_HOME", projects.ENV_FILE_VARIABLE):
        monkeypatch.setenv(name, env[name])
    projects.save_record(projects.get_selected_project(), box.workspace)  # As `clide up` does.
    subdirectory_result = box.run_cli("run", "--json", "Hello", cwd=box.workspace / "ran", env=env)
    assert json.loads(subdirectory_result.stdout)["path"] == "ran", subdirectory_result.stderr
    assert box.run_as_agent("rmdir ran").succeeded
    for invalid_option in (
        "--agent=absent",
        "--mode=yolo",
        "--path=../etc",
        "--path=absent",
        "--file=.",
    ):
        rejected = box.run_cli("run", invalid_option, "Hello")
        assert (rejected.returncode, rejected.stderr.count("\n")) == (125, 1), rejected.stderr


@pytest.mark.slow
def test_agent_needs_no_permission_to_read_an_attachment(lab, box, api):
    path = submit_task(api, "Hello", {"note.txt": b"words in the note"})
    note = box.run_as_agent(f"ls {paths.INBOX}/*/note.txt").stdout.strip()
    get_arrivals = lab.record_arrivals()
    result = box.run_cli("run", "--json", "--file", "compose.yaml", f"READ[{note}]")
    assert (result.returncode, json.loads(result.stdout)["refused"]) == (0, [])
    assert "words in the note" in (prompt_text := get_arrivals("prompt", box)[-1]["text"])
    assert "/compose.yaml" in prompt_text
    assert api.post(f"{path}/stop").is_success


@pytest.mark.slow
def test_ctrl_c_ends_the_agent_and_a_restart_is_reported(box, api):
    command = [*CLI, "run", "--mode", BYPASS_MODE, "RUN[sleep 71 | cat]"]
    with subprocess.Popen(command, env=box.cli_environment, cwd=box.directory) as client:
        wait_until(lambda: box.run_as_agent("pgrep -xf 'sleep 71'").succeeded, timeout_seconds=60)
        client.send_signal(signal.SIGINT)
        assert client.wait(30) == 130
    wait_until(lambda: not box.run_as_agent("pgrep -xf 'sleep 71'").succeeded)

    path = submit_task(api, "RUN[sleep 72 | cat]", mode=BYPASS_MODE)
    wait_until(lambda: box.run_as_agent("pgrep -xf 'sleep 72'").succeeded, timeout_seconds=60)
    box.kill("chat", "TERM")
    wait_until(lambda: api.get(path).json().get("state") == "interrupted")
    wait_until(lambda: not box.run_as_agent("pgrep -xf 'sleep 72'").succeeded)


@pytest.mark.slow
def test_max_size_body_is_accepted_and_oversized_or_viewer_request_is_rejected(box, api):
    path = submit_task(api, "Hello", {"large": os.urandom(MAX_ATTACHMENT_BYTES)})
    assert (
        box.run_as_agent(f"stat -c %s {paths.INBOX}/*/large").stdout == f"{MAX_ATTACHMENT_BYTES}\n"
    )
    assert api.post("ingest", content=bytes(MAX_BODY_BYTES + 1)).status_code == 413
    assert api.post("ingest", content=iter([b'{"prompt": "Hello"}'])).status_code == 411
    viewer = box.run_cli("token", "add", "watcher", "--role", "viewer").stdout.strip()
    for token, status in ((viewer, 403), ("wrong", 401)):
        headers = {"Authorization": f"Bearer {token}"}
        assert api.get(path, headers=headers).status_code == status
        assert api.post("ingest", json={"prompt": "Hello"}, headers=headers).status_code == status
    box.run_cli("token", "revoke", "watcher")
    assert api.post(f"{path}/stop").is_success
    assert api.delete(path).status_code == 204
