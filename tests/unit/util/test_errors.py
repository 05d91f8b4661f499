from typing import get_args

import pytest

from clide.ipc import client, controller
from clide.lib.relay.errors import ErrorCode
from clide.runtime import paths
from clide.util import errors
from clide.util.console import run_command_and_exit
from clide.util.error_statuses import HTTP_STATUSES, get_error_code, get_http_status

EXPECTED_STATUSES = {
    errors.ClideError: ("failed", 500),
    errors.InvalidInputError: ("invalid", 400),
    errors.InvalidSettingsError: ("invalid_settings", 400),
    errors.AuthenticationError: ("unauthorized", 401),
    errors.PermissionDeniedError: ("forbidden", 403),
    errors.NotFoundError: ("not_found", 404),
    errors.RequestTimeoutError: ("timeout", 408),
    errors.ConflictError: ("conflict", 409),
    errors.CanceledError: ("canceled", 409),
    errors.TooLargeError: ("too_large", 413),
    errors.LimitExceededError: ("limit", 429),
    errors.StorageError: ("storage", 500),
    errors.PrerequisiteError: ("prerequisite", 501),
    errors.ServiceUnavailableError: ("unavailable", 503),
    errors.OperationTimeoutError: ("deadline_exceeded", 504),
    errors.StorageFullError: ("full", 507),
}


def test_every_error_class_keeps_its_code_and_status():
    assert {
        error_class: (error_class.code, get_http_status(error_class()))
        for error_class in vars(errors).values()
        if isinstance(error_class, type)
    } == EXPECTED_STATUSES


def test_build_error_restores_the_class_and_message():
    for error_class in EXPECTED_STATUSES:
        error = errors.build_error(error_class.code, "message")
        assert (type(error), str(error)) == (error_class, "message")


def test_build_error_accepts_a_code_from_a_newer_version():
    assert type(errors.build_error("not_yet_defined", "message")) is errors.ClideError


def test_every_relay_code_has_a_status():
    assert set(get_args(ErrorCode)) <= HTTP_STATUSES.keys()


def test_get_error_code_returns_the_most_general_code():
    assert [get_error_code(status) for status in (400, 401, 503)] == [
        "invalid",
        "unauthorized",
        "unavailable",
    ]


def test_command_reports_an_error_in_one_line_and_exits_1(capsys):
    def raise_error():
        raise errors.ServiceUnavailableError("The box is not running.")

    with pytest.raises(SystemExit) as exc_info:
        run_command_and_exit(raise_error)
    assert (exc_info.value.code, capsys.readouterr().err) == (1, "clide: The box is not running.\n")


def test_quote_text_escapes_and_truncates():
    assert errors.quote_text("a\n\x1b[2Jbcd", 6) == r'"a\n\x1b[2J…"'


@pytest.fixture
def stopped_controller(tmp_path, monkeypatch):
    monkeypatch.setattr(paths, "CONTROL_SOCKET", tmp_path / "absent")
    monkeypatch.setattr(controller, "read_status", lambda: {"firewall": True})
    monkeypatch.setattr(controller, "_RETRY_PERIOD_SECONDS", 0)


def test_stopped_firewall_controller_is_503(stopped_controller):
    with pytest.raises(errors.ServiceUnavailableError) as exc_info:
        controller.sync_settings()
    assert get_http_status(exc_info.value) == 503


def test_stopped_gateway_is_503(stopped_controller, monkeypatch):
    result = {"was_revoked": False, "reload_error": "The gateway is down.", "should_retry": True}
    monkeypatch.setattr(client, "send_request", lambda *_, **__: result)
    with pytest.raises(errors.ServiceUnavailableError, match="The gateway is down"):
        controller.sync_settings()
