"""The inspector's side and the scanner's, joined by a real socket."""

import asyncio
import json
import os
import socket
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from types import SimpleNamespace
from unittest.mock import patch

import pytest
from multidict import CIMultiDict

from clide.ipc import checkpoints, secret_scanner
from clide.ipc.sidecar_config import SidecarConfig
from clide.lib.audit_log.audit_logger import AuditLogger
from clide.lib.secret_files import placeholders
from clide.policy.allowlist import Policy
from clide.runtime import paths
from clide.runtime.git_layout import GitLayout
from clide.services.inspector import secrets
from clide.services.inspector.evaluation import evaluate_request, load_handler
from clide.services.inspector.messages import DenialError, Request
from clide.services.inspector.secrets import client
from clide.services.inspector.secrets.redactor import Redactor
from clide.sidecar.secret_scanner.scanner import Scanner
from clide.sidecar.secret_scanner.service import ScannerServer
from clide.util.atomic_files import write_atomically
from clide.util.config_json import encode_config

VALUE, PLACEHOLDER = "hunter2-prod", "[clide-redacted:DB_PASSWORD]"


class Services:
    def __init__(self, directory):
        self.directory, self.env_file = directory, directory / "project/.env"
        self.env_file.parent.mkdir()
        self.env_file.write_text(f"DB_PASSWORD={VALUE}\n")
        self.set_exempt_patterns([])
        self._runner = self._pool = None

    def set_exempt_patterns(self, patterns):
        config = SidecarConfig("project", 0, 0, 0, 0, {"unredacted_files": patterns})
        write_atomically(paths.SIDECAR_CONFIG, encode_config(config, key="fields").encode())

    def start_inspector(self):
        self._audit_file = (self.directory / "audit").open("a")
        self._runner, self._redactor = (
            asyncio.Runner(),
            Redactor(AuditLogger(self._audit_file.fileno())),
        )

    def start_scanner(self):
        paths.SECRETS_SOCKET.unlink(missing_ok=True)
        listener = socket.create_server(str(paths.SECRETS_SOCKET), family=socket.AF_UNIX)
        server = ScannerServer(Scanner(self.env_file.parent, GitLayout("/project")), listener)
        # The scanner's idle exit would otherwise race with the first request.
        self._connection = socket.socket(socket.AF_UNIX)
        self._connection.connect(str(paths.SECRETS_SOCKET))
        self._pool = ThreadPoolExecutor()
        self._pool.submit(server.serve_until_idle, 0.02).add_done_callback(
            lambda _: listener.close()
        )

    def stop(self):
        if streams := self._redactor._client._streams:
            streams[1].close()
        self._runner.close()
        self._audit_file.close()
        if self._pool:
            self._connection.close()
            self._pool.shutdown()

    def send_texts(self, *texts):
        async def send_text(text):
            body = json.dumps([text]).encode()
            request = Request("POST", "api.test", 443, "/", "", CIMultiDict(), body)
            return json.loads(await self._redactor.redact_request(request))[0]

        async def send_requests():
            return await asyncio.gather(*map(send_text, texts))

        return self._runner.run(send_requests())

    def evaluate_body(self, handler_name, fields):
        """Return the JSON that the handler would forward."""
        body, context = json.dumps(fields).encode(), SimpleNamespace(policy=Policy([]))
        request = Request("POST", "api.test", 443, "/", "", CIMultiDict(), body)
        with patch.object(secrets, "_get_redactor", return_value=self._redactor):
            self._runner.run(evaluate_request(load_handler(handler_name), request, context))
        return json.loads(request.body)


@pytest.fixture
def services(tmp_path_factory, monkeypatch):
    directory = tmp_path_factory.mktemp("link")
    monkeypatch.setattr(paths, "SIDECAR_CONFIG", directory / "posting.json")
    monkeypatch.setattr(paths, "SECRETS_SOCKET", directory / "secrets.sock")
    monkeypatch.setattr(placeholders, "REDACTED_PATHS_FILE", str(directory / "paths.json"))
    services = Services(directory)
    services.start_inspector()
    yield services
    services.stop()


def test_value_is_replaced_and_audited_once_without_the_value(services):
    services.start_scanner()
    assert services.send_texts(VALUE, "text", VALUE) == [PLACEHOLDER, "text", PLACEHOLDER]
    (event,) = map(json.loads, (services.directory / "audit").read_text().splitlines())
    del event["time"]
    expected = {"name": "api.test", "variable": "DB_PASSWORD", "file": ".env"}
    assert event == {"event": "secret", "verdict": "redacted", **expected}
    assert (services.directory / "paths.json").read_text() == '[".env"]'


def test_every_model_handler_redacts(services):
    services.start_scanner()
    for handler_name in ("anthropic", "openai", "gemini", "copilot"):
        assert services.evaluate_body(handler_name, {"text": VALUE}) == {"text": PLACEHOLDER}


def test_guard_can_read_the_paths_under_the_supervisors_umask(services, request):
    request.addfinalizer(partial(os.umask, os.umask(0o027)))
    services.start_scanner()
    services.send_texts(VALUE)
    assert os.stat(services.directory / "paths.json").st_mode & 0o777 == 0o644


def test_status_names_the_files(services):
    services.start_scanner()
    status = checkpoints.send_request(paths.SECRETS_SOCKET, secret_scanner.GET_STATUS(), 10)
    assert status == {"state": "on", "files": [".env"]}


def test_only_values_seen_in_requests_persist_across_restart(services):
    services.env_file.write_text(f"DB_PASSWORD={VALUE}\nTOKEN=never-sent-42")
    services.start_scanner()
    services.send_texts(VALUE)
    services.stop()
    retained_file = services.directory / "retained-values.json"
    assert json.loads(retained_file.read_text())["names"] == {VALUE: "DB_PASSWORD"}
    assert os.stat(retained_file).st_mode & 0o777 == 0o600
    services.env_file.unlink()
    services.start_inspector()
    services.start_scanner()
    assert services.send_texts(VALUE) == [PLACEHOLDER]


def test_placeholder_is_stable_when_the_variable_is_renamed(services):
    services.start_scanner()
    services.send_texts(VALUE)
    services.env_file.write_text(f"RENAMED_PASSWORD={VALUE}\n")
    assert services.send_texts(VALUE) == [PLACEHOLDER]


@pytest.mark.parametrize("patterns", [[".env"], None])
def test_exemption_applies_to_the_next_request_and_can_be_undone(services, patterns):
    services.start_scanner()
    assert services.send_texts(VALUE) == [PLACEHOLDER]
    services.set_exempt_patterns(patterns)
    assert services.send_texts(VALUE) == [VALUE]
    assert not any(VALUE in path.read_text() for path in services.directory.glob("*.json"))
    services.set_exempt_patterns([])
    assert services.send_texts(VALUE) == [PLACEHOLDER]


def test_request_is_denied_until_the_scanner_listens(services, monkeypatch):
    monkeypatch.setattr(client, "CONNECT_TIMEOUT_SECONDS", 0)
    with pytest.raises(DenialError, match=r"checkpoints container does not respond.*clide up"):
        services.send_texts("text")
    services.start_scanner()
    assert services.send_texts(VALUE) == [PLACEHOLDER]
