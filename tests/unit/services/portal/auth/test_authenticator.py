import asyncio
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

from clide.lib.audit_log.audit_logger import AuditLogger
from clide.lib.auth import users
from clide.lib.http.request_info import Credentials, RequestInfo
from clide.lib.portal_config import Login, PortalConfig
from clide.services.portal.auth.accounts import MAX_PENDING_HASHES
from clide.services.portal.auth.authenticator import (
    ANONYMOUS_CALLER,
    LOGIN_FAILURE_WINDOW_SECONDS,
    MAX_LOGGED_REJECTIONS,
    MAX_LOGIN_FAILURES,
    AuthContext,
    AuthRejection,
    PortalAuthenticator,
)
from tests.unit.services.portal.harness import LOGIN, ORIGIN, USER, AuditPipe

LIFETIME_SECONDS = 3600
ANONYMOUS = RequestInfo("198.51.100.7", "http", "localhost:7681")
OPERATOR = replace(ANONYMOUS, credentials=Credentials(*LOGIN))
ATTACKER = replace(ANONYMOUS, credentials=Credentials("guessed-name", "guessed-password"))
WEBSOCKET = replace(ANONYMOUS, origin=ORIGIN, is_websocket=True)


@pytest.fixture
def audit() -> Iterator[AuditPipe]:
    with closing(AuditPipe()) as pipe:
        yield pipe


@pytest.fixture
def config(tmp_path: Path) -> PortalConfig:
    directory, override_path = str(tmp_path), str(tmp_path / "login.json")
    return PortalConfig(
        Login.from_password(*LOGIN),
        "",
        (),
        "",
        1000,
        "",
        directory,
        directory,
        override_path,
        LIFETIME_SECONDS,
        "",
    )


@pytest.fixture(autouse=True)
def hashed_passwords(monkeypatch: pytest.MonkeyPatch) -> list[str]:
    """The passwords that were hashed. Hundreds are, so the cost is lowered."""
    hashed, hash_password = [], users._hash_password

    def record_hash(password: str, salt: bytes) -> bytes:
        hashed.append(password)
        return hash_password(password, salt)

    monkeypatch.setattr(users, "_COST", 2**8)
    monkeypatch.setattr(users, "_hash_password", record_hash)
    return hashed


@pytest.fixture
def authenticator(config: PortalConfig, audit: AuditPipe) -> PortalAuthenticator:
    return PortalAuthenticator(config, AuditLogger(audit.write_fd))


def authenticate_request(
    authenticator: PortalAuthenticator, request: RequestInfo, now: float = 0
) -> AuthContext | AuthRejection:
    return asyncio.run(authenticator.authenticate_request(request, now))


def get_status(authenticator: PortalAuthenticator, request: RequestInfo, now: float = 0) -> int:
    result = authenticate_request(authenticator, request, now)
    return result.status if isinstance(result, AuthRejection) else 200


def log_in(authenticator: PortalAuthenticator, request: RequestInfo = OPERATOR) -> str:
    result = authenticate_request(authenticator, request)
    assert isinstance(result, AuthContext)
    return "; ".join(cookie.partition(";")[0] for cookie in result.set_cookies)


def exhaust_login_attempts(
    authenticator: PortalAuthenticator, request: RequestInfo = ATTACKER
) -> None:
    assert [get_status(authenticator, request) for _ in range(MAX_LOGIN_FAILURES)] == [
        401
    ] * MAX_LOGIN_FAILURES


def test_login_is_audited_once_per_session(
    authenticator: PortalAuthenticator, audit: AuditPipe
) -> None:
    assert get_status(authenticator, replace(OPERATOR, cookie_header=log_in(authenticator))) == 200
    assert audit.read_events() == [
        {"event": "login", "verdict": "allowed", "client": ANONYMOUS.client, "user": USER}
    ]


def test_failed_login_is_logged_without_credentials(
    authenticator: PortalAuthenticator, audit: AuditPipe
) -> None:
    assert get_status(authenticator, ATTACKER) == 401
    rejection = {"event": "login", "verdict": "refused", "client": ANONYMOUS.client}
    assert audit.read_events() == [{**rejection, "reason": "wrong credentials"}]


def test_session_cookie_cannot_create_new_session(authenticator: PortalAuthenticator) -> None:
    cookie = log_in(authenticator)
    for request in (ANONYMOUS, ATTACKER, OPERATOR):
        result = authenticate_request(
            authenticator, replace(request, cookie_header=cookie), now=LIFETIME_SECONDS - 1
        )
        assert isinstance(result, AuthContext)
        assert (result.set_cookies, result.expires) == ((), LIFETIME_SECONDS)


def test_request_without_credentials_is_not_a_failed_login(
    authenticator: PortalAuthenticator, audit: AuditPipe
) -> None:
    assert {get_status(authenticator, ANONYMOUS) for _ in range(2 * MAX_LOGIN_FAILURES)} == {401}
    assert audit.read_events() == []
    assert get_status(authenticator, OPERATOR) == 200


def test_locked_out_address_gets_429_for_any_password(authenticator: PortalAuthenticator) -> None:
    exhaust_login_attempts(authenticator)
    result = authenticate_request(authenticator, OPERATOR, now=100)
    assert result == authenticate_request(authenticator, ATTACKER, now=100)
    assert isinstance(result, AuthRejection)
    assert (result.status, result.headers) == (
        429,
        {"Retry-After": str(LOGIN_FAILURE_WINDOW_SECONDS - 100)},
    )
    assert get_status(authenticator, OPERATOR, now=LOGIN_FAILURE_WINDOW_SECONDS) == 200


def test_lockout_is_logged_once(authenticator: PortalAuthenticator, audit: AuditPipe) -> None:
    for _ in range(5 * MAX_LOGIN_FAILURES):
        authenticate_request(authenticator, ATTACKER)
    *attempts, lockout = (event["reason"] for event in audit.read_events())
    assert attempts == ["wrong credentials"] * MAX_LOGIN_FAILURES
    assert lockout.startswith("too many guesses")


def test_lockout_does_not_affect_other_addresses(authenticator: PortalAuthenticator) -> None:
    exhaust_login_attempts(authenticator)
    assert get_status(authenticator, replace(OPERATOR, client="198.51.100.8")) == 200


def test_ipv6_lockout_covers_exactly_one_64_prefix(authenticator: PortalAuthenticator) -> None:
    exhaust_login_attempts(authenticator, replace(ATTACKER, client="2001:db8:0:1::1"))
    assert get_status(authenticator, replace(ATTACKER, client="2001:db8:0:1::2")) == 429
    assert get_status(authenticator, replace(OPERATOR, client="2001:db8:0:2::1")) == 200


def test_session_survives_lockout_and_ignores_password(authenticator: PortalAuthenticator) -> None:
    cookie = log_in(authenticator)
    exhaust_login_attempts(authenticator)
    for request in (OPERATOR, ATTACKER, WEBSOCKET):
        assert get_status(authenticator, replace(request, cookie_header=cookie)) == 200


def test_successful_login_does_not_reset_failure_count(authenticator: PortalAuthenticator) -> None:
    for _ in range(MAX_LOGIN_FAILURES):
        log_in(authenticator)
        authenticate_request(authenticator, ATTACKER)
    assert get_status(authenticator, ATTACKER) == 429


def test_websocket_requires_valid_session_and_rejects_password(
    authenticator: PortalAuthenticator,
) -> None:
    cookie = log_in(authenticator)
    assert get_status(authenticator, replace(WEBSOCKET, cookie_header=cookie)) == 200
    assert (
        get_status(authenticator, replace(WEBSOCKET, cookie_header=cookie), now=LIFETIME_SECONDS)
        == 403
    )
    assert (
        get_status(authenticator, replace(WEBSOCKET, cookie_header=cookie.replace(";", "x;")))
        == 403
    )
    assert get_status(authenticator, replace(WEBSOCKET, credentials=OPERATOR.credentials)) == 403


def test_stale_cookie_does_not_shadow_valid_cookie(authenticator: PortalAuthenticator) -> None:
    assert (
        get_status(
            authenticator,
            replace(WEBSOCKET, cookie_header=f"{log_in(authenticator)}; clide-7681=stale"),
        )
        == 200
    )


@pytest.mark.parametrize("origin", [None, "null", "http://other.example", "http://localhost:3000"])
def test_session_is_rejected_from_another_origin(
    authenticator: PortalAuthenticator, audit: AuditPipe, origin: str | None
) -> None:
    assert (
        get_status(
            authenticator, replace(WEBSOCKET, cookie_header=log_in(authenticator), origin=origin)
        )
        == 403
    )
    assert audit.read_events()[-1]["reason"] == "foreign origin"


def test_untrusted_host_error_names_the_setting(
    authenticator: PortalAuthenticator, audit: AuditPipe
) -> None:
    result = authenticate_request(
        authenticator, replace(OPERATOR, host_header="other.example\n:7681")
    )
    assert isinstance(result, AuthRejection)
    assert "CLIDE_TRUSTED_HOSTS" in result.message
    assert "\n" not in result.message
    assert [event["reason"] for event in audit.read_events()] == ["untrusted host"]


def test_cross_origin_requests_neither_flood_log_nor_cause_lockout(
    authenticator: PortalAuthenticator, audit: AuditPipe
) -> None:
    foreign = replace(ATTACKER, origin="http://other.example")
    assert {get_status(authenticator, foreign) for _ in range(5 * MAX_LOGGED_REJECTIONS)} == {403}
    assert len(audit.read_events()) == MAX_LOGGED_REJECTIONS + 1
    assert get_status(authenticator, OPERATOR) == 200


def test_no_auth_still_checks_host_origin_and_csrf(config: PortalConfig, audit: AuditPipe) -> None:
    authenticator = PortalAuthenticator(replace(config, login=None), AuditLogger(audit.write_fd))
    result = authenticate_request(authenticator, WEBSOCKET)
    assert isinstance(result, AuthContext)
    assert result.caller == ANONYMOUS_CALLER
    assert get_status(authenticator, replace(ANONYMOUS, is_mutation=True)) == 403
    assert (
        get_status(
            authenticator, replace(ANONYMOUS, is_mutation=True, csrf_token=str(result.csrf_token))
        )
        == 200
    )
    assert get_status(authenticator, replace(ANONYMOUS, host_header="other.example")) == 403
    assert get_status(authenticator, replace(WEBSOCKET, origin="http://other.example")) == 403
    assert get_status(authenticator, replace(WEBSOCKET, origin=None)) == 403


def add_user(config: PortalConfig, name: str, password: str) -> RequestInfo:
    store = users.open_user_store(Path(config.access))
    store.path.write_text(
        store.encode_records({name: users.User.from_password(password, "viewer")})
    )
    return replace(ANONYMOUS, credentials=Credentials(name, password))


def send_concurrently(authenticator: PortalAuthenticator, requests: list[RequestInfo]) -> list[int]:
    async def authenticate_all() -> list[AuthContext | AuthRejection]:
        return await asyncio.gather(
            *(authenticator.authenticate_request(request, 0) for request in requests)
        )

    return [
        result.status if isinstance(result, AuthRejection) else 200
        for result in asyncio.run(authenticate_all())
    ]


def get_challenge(authenticator: PortalAuthenticator, request: RequestInfo) -> str:
    result = authenticate_request(authenticator, request, now=LIFETIME_SECONDS)
    assert isinstance(result, AuthRejection)
    return result.headers["WWW-Authenticate"].partition(",")[0]


def confirm_challenge(authenticator: PortalAuthenticator, request: RequestInfo) -> RequestInfo:
    """Return `request` with the cookie that its challenge set."""
    result = authenticate_request(authenticator, request, now=LIFETIME_SECONDS)
    assert isinstance(result, AuthRejection)
    return replace(request, cookie_header=result.headers["Set-Cookie"].partition(";")[0])


def test_failed_login_does_not_reveal_user_names(
    authenticator: PortalAuthenticator, config: PortalConfig, hashed_passwords: list[str]
) -> None:
    add_user(config, "ann", "her own")
    names = ("ann", USER, "nobody")
    attempts = [replace(ANONYMOUS, credentials=Credentials(name, "wrong")) for name in names]
    first, *others = (authenticate_request(authenticator, attempt) for attempt in attempts)
    assert others == [first, first]
    assert hashed_passwords.count("wrong") == len(names)


def test_concurrent_attempts_are_counted_before_hashing(
    authenticator: PortalAuthenticator, hashed_passwords: list[str]
) -> None:
    assert send_concurrently(authenticator, [*[ATTACKER] * 50, OPERATOR])[-1] == 429
    assert len(hashed_passwords) <= MAX_LOGIN_FAILURES


def test_full_hash_queue_does_not_lock_out_primary_user(
    authenticator: PortalAuthenticator, hashed_passwords: list[str]
) -> None:
    attackers = [replace(ATTACKER, client=f"198.18.0.{number}") for number in range(200)]
    assert send_concurrently(authenticator, [*attackers, OPERATOR])[-2:] == [429, 200]
    assert len(hashed_passwords) == MAX_PENDING_HASHES


def test_named_user_cannot_shadow_primary_user(
    authenticator: PortalAuthenticator, config: PortalConfig
) -> None:
    assert get_status(authenticator, add_user(config, USER, "another password")) == 401
    assert get_status(authenticator, OPERATOR) == 200


def test_cached_password_is_challenged_in_same_realm_without_failure(
    authenticator: PortalAuthenticator, audit: AuditPipe
) -> None:
    returning = replace(OPERATOR, cookie_header=log_in(authenticator))
    audit.read_events()
    assert get_challenge(authenticator, returning) == 'Basic realm="clide"'
    assert audit.read_events() == []
    assert (
        get_status(authenticator, confirm_challenge(authenticator, returning), now=LIFETIME_SECONDS)
        == 200
    )


def test_unconfirmed_challenge_is_repeated_three_times(authenticator: PortalAuthenticator) -> None:
    """A client that ignores cookies from a 401 looks the same, and must eventually succeed."""
    returning = replace(OPERATOR, cookie_header=log_in(authenticator))
    assert [get_status(authenticator, returning, now=LIFETIME_SECONDS) for _ in range(4)] == [
        401,
        401,
        401,
        200,
    ]


def test_marker_without_credentials_gets_new_realm(authenticator: PortalAuthenticator) -> None:
    cookies = log_in(authenticator)
    for realm in ("clide 2", "clide 3"):
        for _ in range(2):  # As after a cancelled prompt.
            header = get_challenge(authenticator, replace(ANONYMOUS, cookie_header=cookies))
            assert header == f'Basic realm="{realm}"'
        cookies = log_in(authenticator, replace(OPERATOR, cookie_header=cookies.partition("; ")[2]))


def test_password_is_accepted_only_for_page_navigation(authenticator: PortalAuthenticator) -> None:
    for request in (
        replace(OPERATOR, path="/api/session"),
        replace(OPERATOR, path="/static/main.js"),
        replace(OPERATOR, is_mutation=True),
        replace(OPERATOR, is_navigation=False),
    ):
        assert get_challenge(authenticator, request) == 'Bearer realm="clide"'


def test_new_login_deletes_previous_session(authenticator: PortalAuthenticator) -> None:
    session, marker = log_in(authenticator).split("; ")
    assert (
        get_status(
            authenticator, confirm_challenge(authenticator, replace(OPERATOR, cookie_header=marker))
        )
        == 200
    )
    assert get_status(authenticator, replace(WEBSOCKET, cookie_header=session)) == 403
