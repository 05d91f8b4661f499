import json
import os
import select
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager

import pytest

from clide.agent import guard_hook
from clide.host.verify.waiting import wait_until
from clide.ipc import approvals, client
from clide.lib.guard.context import GuardDenialError
from clide.policy.allowlist import Policy
from clide.policy.syntax import parse_entry_list
from clide.runtime import inherited
from clide.services.approvals import __main__ as service
from clide.util.atomic_files import write_atomically
from clide.util.errors import ConflictError, InvalidInputError, LimitExceededError, TooLargeError

NAMES = ["approvals-agent", "approvals-operator", "approvals-probe"]
ACCESS_REQUEST = approvals.REQUEST_ACCESS("a.test", "why")
# Hands the descriptors over as the supervisor does.
LAUNCH = """
import fcntl, os, pathlib, runpy, sys
from clide.runtime import paths
for name in ("POLICY", "PACKET_FILTER", "PENDING_RELOAD"):
    setattr(paths, name, pathlib.Path(os.environ["RUN_DIRECTORY"], name))
for number, fd in enumerate([fcntl.fcntl(int(fd), fcntl.F_DUPFD, 100) for fd in sys.argv[1:]], 3):
    os.dup2(fd, number)
runpy.run_module("clide.services.approvals", run_name="__main__")
"""


@pytest.fixture
def sockets(tmp_path):
    paths = [tmp_path / str(number) for number in range(3)]
    with ExitStack() as stack:
        listeners = [socket.create_server(str(path), family=socket.AF_UNIX) for path in paths]
        log = stack.enter_context((tmp_path / "log").open("w"))
        fds = [*(stack.enter_context(each).fileno() for each in listeners), log.fileno()]
        environment = os.environ | {inherited.NAMES_VARIABLE: " ".join([*NAMES, "audit-write"])}
        environment["RUN_DIRECTORY"] = str(tmp_path)
        command = [sys.executable, "-c", LAUNCH, *map(str, fds)]
        running = stack.enter_context(subprocess.Popen(command, pass_fds=fds, env=environment))
        stack.callback(running.kill)
        yield paths[:2]


def send_request(path, request):
    return client.send_request(path, request, timeout_seconds=30)


@contextmanager
def request_access(path):
    """Yield the pending request, and the reader of its decision."""
    with (
        client.open_connection(path, 30, "no response") as connection,
        client.start_request(connection, ACCESS_REQUEST, "no response") as responses,
    ):
        yield responses.read_progress(), responses


def read_result(connection):
    with connection.makefile("rb") as stream:
        return client.ResponseReader(stream, "no response").read_result()


def read_events(tmp_path):
    return [json.loads(line) for line in (tmp_path / "log").read_text().splitlines()]


def test_only_the_operator_socket_accepts_a_decision(sockets):
    agent_socket, operator_socket = sockets
    with request_access(agent_socket) as (request, responses):
        approval = approvals.APPROVE(request["id"], 60)
        with pytest.raises(InvalidInputError, match='no method "approve"'):
            send_request(agent_socket, approval)
        assert send_request(operator_socket, approvals.LIST_REQUESTS()) == [request]
        send_request(operator_socket, approval)
        assert send_request(operator_socket, approvals.LIST_REQUESTS()) == []
        assert responses.read_result() == {"verdict": "granted", "seconds": 60}


def write_policy(tmp_path, allowlist):
    (tmp_path / "PACKET_FILTER").touch()
    policy_json = Policy(parse_entry_list(allowlist).entries).to_json()
    write_atomically(tmp_path / "POLICY", policy_json.encode())


def test_request_is_closed_once_its_entry_is_enforced(sockets, tmp_path):
    agent_socket, operator_socket = sockets
    with request_access(agent_socket) as (request, responses):
        (tmp_path / "PENDING_RELOAD").touch()
        write_policy(tmp_path, "a.test")
        assert send_request(operator_socket, approvals.LIST_REQUESTS()) == [request]
        (tmp_path / "PENDING_RELOAD").unlink()
        assert send_request(operator_socket, approvals.LIST_REQUESTS()) == []
        with pytest.raises(ConflictError, match=r"a\.test has already been allowed"):
            send_request(operator_socket, approvals.DECLINE(request["id"]))
        send_request(operator_socket, approvals.APPROVE(request["id"], 60))
        assert responses.read_result() == {"verdict": "granted", "seconds": 60}
    assert [event["verdict"] for event in read_events(tmp_path)] == ["asked", "granted"]


@pytest.mark.parametrize(
    ("allowlist", "expected_verdict"),
    [("a.test !a.test", "declined"), pytest.param("a.test", "granted", marks=pytest.mark.slow)],
)
def test_policy_change_alone_answers_request(sockets, tmp_path, allowlist, expected_verdict):
    with request_access(sockets[0]) as (_, responses):
        write_policy(tmp_path, allowlist)
        assert responses.read_result() == {"verdict": expected_verdict}


@pytest.mark.parametrize(
    ("is_unanswered", "expected_reason"), [(False, None), (True, "unanswered")]
)
def test_decline_has_a_reason_only_if_no_operator_chose_it(
    sockets, tmp_path, is_unanswered, expected_reason
):
    with request_access(sockets[0]) as (request, responses):
        send_request(sockets[1], approvals.DECLINE(request["id"], is_unanswered))
        assert responses.read_result() == {"verdict": "declined"}
    assert read_events(tmp_path)[-1].get("reason") == expected_reason


def test_service_survives_malformed_requests(sockets):
    for line, error_class in [
        (b"\xff", InvalidInputError),
        (b"[" * 10_000, InvalidInputError),
        (b'{"entry": 1}', InvalidInputError),
        (b"x" * 20_000, TooLargeError),
    ]:
        with client.open_connection(sockets[0], 30, "no response") as connection:
            connection.sendall(line + b"\n")
            with pytest.raises(error_class):
                read_result(connection)
    with request_access(sockets[0]) as (request, _):
        assert request["entry"] == "a.test"


def test_waiter_limit_blocks_neither_the_operator_nor_guard_denials(sockets, tmp_path):
    agent_socket, operator_socket = sockets
    with ExitStack() as stack:
        for _ in range(service.MAX_WAITER_COUNT):
            stack.enter_context(request_access(agent_socket))
        with pytest.raises(LimitExceededError):
            send_request(agent_socket, ACCESS_REQUEST)
        assert len(send_request(operator_socket, approvals.LIST_REQUESTS())) == 1
        send_request(agent_socket, approvals.REPORT_GUARD_DENIAL(rule="mkfs"))
    assert [event["event"] for event in read_events(tmp_path)] == ["request", "veto"]


def test_guard_denial_is_logged_as_short_plain_text(sockets, tmp_path, monkeypatch):
    monkeypatch.setattr(guard_hook, "_ACCESS_REQUEST_SOCKET", str(sockets[0]))
    guard_hook._report_denial("a\x1b", "☃" * 500, GuardDenialError("mkfs", "why", "😀" * 500))
    line = wait_until((tmp_path / "log").read_bytes)
    assert len(line) < select.PIPE_BUF
    assert {"event": "veto", "agent": "a?", "reason": "mkfs"}.items() <= json.loads(line).items()


def test_connection_that_is_closed_unread_is_counted_as_lost(sockets, tmp_path):
    with ExitStack() as stack:
        for _ in range(service.MAX_UNREAD_COUNT + 1):
            connection = stack.enter_context(
                client.open_connection(sockets[0], None, "no response")
            )
        with pytest.raises(LimitExceededError):
            read_result(connection)
    assert [(event["event"], event["count"]) for event in read_events(tmp_path)] == [("lost", 1)]
