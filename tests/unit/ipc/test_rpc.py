"""Each client against each server, on a real UNIX socket."""

import asyncio
import re
import socket
import subprocess
import sys
import threading
from typing import NamedTuple

import pytest

from clide.host.cli import rpc as host_rpc
from clide.ipc import aio, client, protocol, server
from clide.ipc.protocol import Limits, Method, NoParams, NoResponseError, Request
from clide.util import errors
from tests.paths import PROJECT

CLIDE_RPC = [sys.executable, "-c", "from clide.ipc.cli import main; main()"]
LIMITS = Limits(max_request_bytes=200)


class RepeatParams(NamedTuple):
    text: str
    times: int = 1


class FailParams(NamedTuple):
    code: str


REPEAT = Method("repeat", RepeatParams, str)
FAIL = Method("fail", FailParams, str)
CRASH = Method("crash", NoParams, str)


def repeat_text(params, on_progress):
    for index in range(params.times):
        on_progress(index)
    return params.text * params.times


def raise_error(params, _):
    raise errors.build_error(params.code, "line one\nline two")


FUNCTIONS = {REPEAT: repeat_text, FAIL: raise_error, CRASH: lambda *_: {}["private"]}


def serve_blocking(listener):
    handlers = [server.bind_handler(method, function) for method, function in FUNCTIONS.items()]
    server.serve_in_threads(listener, handlers, LIMITS, 2, "clide logs")


def run_async_server(listener):
    def bind_method(method):
        async def handle_request(params, connection):
            return FUNCTIONS[method](params, connection.send_progress)

        return aio.bind_handler(method, handle_request)

    async def run_server():
        await (
            await aio.Server(list(map(bind_method, FUNCTIONS)), LIMITS).start(listener)
        ).serve_forever()

    asyncio.run(run_server())


@pytest.fixture(scope="module", params=[serve_blocking, run_async_server])
def socket_path(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("rpc") / "s"
    listener = socket.create_server(str(path), family=socket.AF_UNIX)
    threading.Thread(target=request.param, args=[listener], daemon=True).start()
    return path


def send_blocking(path, request, on_progress=None):
    return client.send_request(path, request, timeout_seconds=30, on_progress=on_progress)


def send_async_request(path, request):
    return asyncio.run(aio.send_request(path, request, 30))


def send_through_pump(path, request, on_progress=None):
    return host_rpc.send_request([*CLIDE_RPC, str(path)], request, "No response.", on_progress)


@pytest.mark.parametrize("send", [send_blocking, send_through_pump])
def test_progress_precedes_the_result(socket_path, send):
    steps = []
    assert send(socket_path, REPEAT("ab", times=3), steps.append) == "ababab"
    assert steps == [0, 1, 2]


@pytest.mark.parametrize("send", [send_blocking, send_async_request])
def test_file_name_that_is_not_utf8_survives(socket_path, send):
    assert send(socket_path, REPEAT("\udcff")) == "\udcff"


@pytest.mark.parametrize("send", [send_blocking, send_async_request])
def test_client_raises_the_class_that_the_server_raised(socket_path, send):
    for error_class in (errors.ClideError, errors.ServiceUnavailableError, errors.StorageFullError):
        with pytest.raises(errors.ClideError) as exc_info:
            send(socket_path, FAIL(error_class.code))
        assert type(exc_info.value) is error_class
        assert str(exc_info.value) == r"line one\nline two"


@pytest.mark.parametrize(
    ("request_", "code", "message"),
    [
        (Request("absent", {}), "invalid", 'no method "absent"'),
        (Request("repeat", {}), "invalid", '"text" of "repeat" is missing'),
        (Request("repeat", {"text": "a", "\ud800": 1}), "invalid", "is unknown"),
        (Request("repeat", {"text": "a", "times": "2"}), "invalid", '"times" .* is invalid'),
        (REPEAT("a" * 200), "too_large", "longer than 200 bytes"),
        (CRASH(), "failed", "^The service failed to handle the request. `clide logs` shows why.$"),
    ],
)
def test_bad_request_gets_a_coded_error(socket_path, request_, code, message):
    with pytest.raises(errors.ClideError, match=message) as exc_info:
        send_blocking(socket_path, request_)
    assert exc_info.value.code == code
    assert send_blocking(socket_path, REPEAT("a")) == "a"


@pytest.mark.parametrize("send", [send_blocking, send_async_request, send_through_pump])
def test_absent_socket_raises_no_response_error(tmp_path, send):
    with pytest.raises(NoResponseError):
        send(tmp_path / "absent", REPEAT("a"))


def test_silent_server_raises_no_response_error(tmp_path):
    with socket.create_server(str(tmp_path / "s"), family=socket.AF_UNIX):
        with pytest.raises(NoResponseError) as exc_info:
            client.send_request(tmp_path / "s", REPEAT("a"), timeout_seconds=0.01)
        assert isinstance(exc_info.value.__cause__, TimeoutError)


def test_clide_rpc_prints_the_result_or_one_error_line(socket_path):
    def run_cli(*arguments):
        command = [*CLIDE_RPC, str(socket_path), *arguments]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        return result.returncode, result.stdout, result.stderr

    assert run_cli("repeat", '{"text": "a", "times": 2}') == (0, '"aa"\n', "")
    assert run_cli("absent") == (1, "", 'This socket has no method "absent".\n')


def test_version_mismatch_names_the_older_side():
    with pytest.raises(errors.ConflictError, match=r"box is older.*`clide up`"):
        protocol.decode_request(b'{"version": %d}' % (protocol.VERSION + 1))
    with pytest.raises(errors.ConflictError, match=r"box is older.*`clide up`"):
        host_rpc.require_same_version("")
    with pytest.raises(errors.ConflictError, match="This clide is older"):
        host_rpc.require_same_version(str(protocol.VERSION + 1))


def test_image_label_has_the_protocol_version():
    dockerfile = (PROJECT / "Dockerfile").read_text()
    labels = re.findall(rf"^LABEL {protocol.VERSION_LABEL}=(.*)", dockerfile, re.MULTILINE)
    assert labels == [str(protocol.VERSION)]
