"""The authentication middleware with the real routes, under real uvicorn."""

import asyncio
import json
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import httpx
import pytest
from starlette.types import Message, Receive, Scope, Send
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import ClientConnection

from clide.lib.audit_log.audit_logger import AuditLogger
from clide.lib.auth import tokens, users
from clide.lib.auth.store import RecordStore
from clide.lib.auth.users import Role
from clide.lib.portal_config import Login, PortalConfig
from clide.services.portal.auth.authenticator import MAX_LOGIN_FAILURES
from clide.services.portal.auth.middleware import apply_middleware
from clide.util.config_json import encode_config
from tests.unit.services.portal.harness import (
    LOGIN,
    ORIGIN,
    TIMEOUT_SECONDS,
    USER,
    FakeTtyd,
    Portal,
)

MAX_REVOCATION_SECONDS = 5
ANN = ("ann", "her own password")


def send_request(
    portal: Portal, method: str, path: str, headers: dict[str, str], body: bytes = b""
) -> httpx.Response:
    transport = httpx.HTTPTransport(uds=str(portal.path), verify=False)
    with httpx.Client(transport=transport, timeout=TIMEOUT_SECONDS) as client:
        return client.request(method, ORIGIN + path, headers=headers, content=body)


def create_session_headers(portal: Portal, login: tuple[str, str] = LOGIN) -> dict[str, str]:
    cookie = {"Cookie": portal.send_get("/", auth=login).headers["set-cookie"].partition(";")[0]}
    csrf = portal.send_get("/api/session", headers=cookie).json()["csrf"]
    return {**cookie, "Origin": ORIGIN, "X-CSRF-Token": csrf}


def write_records(store: RecordStore[Any], records: dict[str, Any]) -> None:
    temp_path = store.path.with_suffix(".new")
    temp_path.write_text(store.encode_records(records))
    temp_path.replace(store.path)


def create_token_headers(
    portal: Portal, role: Role = "operator", seconds: int | None = None
) -> dict[str, str]:
    secret, record = tokens.create_token(role, time.time(), seconds)
    write_records(tokens.open_token_store(Path(portal.config.access)), {"ci": record})
    return {"Authorization": f"Bearer {secret}"}


def assert_closes(socket: ClientConnection, delay_seconds: float = 0) -> None:
    with pytest.raises(ConnectionClosed, match="1008"):
        socket.recv(delay_seconds + MAX_REVOCATION_SECONDS)


def test_health_is_the_only_unauthenticated_route(start_portal: Callable[..., Portal]) -> None:
    portal = start_portal(base_path="/a")
    for path in ("/", "/a", "/a/"):
        response = portal.send_get(path)
        assert response.status_code == 401, path
        assert response.headers["www-authenticate"] == 'Basic realm="clide", charset="UTF-8"'
    others = ("/a/api/session", "/a/api/openapi.json", "/a/static/main.js", "/a/healthz", "/x")
    for path in (*others, "/healthz/", "/healthz/%2e%2e/a/static/main.js"):
        for method in ("GET", "HEAD", "POST", "OPTIONS"):
            assert send_request(portal, method, path, {}).status_code == 401, (method, path)
        assert portal.send_get(path, auth=LOGIN).status_code == 401, path
    assert "not logged in" in portal.send_get("/a/api/session").json()["error"]


def test_https_gets_a_secure_cookie_and_hsts(start_portal: Callable[..., Portal]) -> None:
    portal = start_portal(base_path="/a/b", hosts=("box.example",))
    attributes = {"Path=/a/b", "Max-Age=43200", "HttpOnly", "SameSite=Strict"}
    for scheme, host, expected, has_hsts in (
        ("http", "box.example", attributes, False),
        ("https", "box.example", attributes | {"Secure"}, True),
        ("https", "localhost", attributes | {"Secure"}, False),
    ):
        headers = {"X-Forwarded-Proto": scheme, "Host": host}
        response = portal.send_get("/a/b/", auth=LOGIN, headers=headers)
        assert set(response.headers.get_list("set-cookie")[0].split("; ")[1:]) == expected
        assert response.headers["cache-control"] == "no-store"
        for checked_response in (response, portal.send_get("/a/b/", headers=headers)):
            assert ("strict-transport-security" in checked_response.headers) == has_hsts


def test_mutation_requires_csrf_token_of_same_session(portal: Portal) -> None:
    session_headers, other_headers = create_session_headers(portal), create_session_headers(portal)
    for wrong_token in ("", other_headers["X-CSRF-Token"]):
        for method in ("POST", "PUT", "PATCH", "DELETE"):
            response = send_request(
                portal, method, "/api/logout", session_headers | {"X-CSRF-Token": wrong_token}
            )
            assert (response.status_code, "X-CSRF-Token" in response.json()["error"]) == (403, True)
    foreign = session_headers | {"Origin": "http://localhost:3000"}
    assert send_request(portal, "POST", "/api/logout", foreign).status_code == 403
    assert send_request(portal, "POST", "/api/logout", session_headers).status_code == 204


def test_no_secret_is_accepted_in_a_url(portal: Portal) -> None:
    session_headers, secret = (
        create_session_headers(portal),
        create_token_headers(portal)["Authorization"].split()[1],
    )
    for query in (f"token={secret}", f"access_token={secret}", session_headers["Cookie"]):
        assert portal.send_get(f"/api/session?{query}").status_code == 401
    csrf_token = session_headers["X-CSRF-Token"]
    path = f"/api/logout?csrf={csrf_token}&X-CSRF-Token={csrf_token}"
    assert (
        send_request(portal, "POST", path, {"Cookie": session_headers["Cookie"]}).status_code == 403
    )


def test_only_a_listed_origin_may_use_a_session(start_portal: Callable[..., Portal]) -> None:
    listed_origin = "https://tools.example"
    portal = start_portal(origins=(listed_origin,))
    session_headers = create_session_headers(portal)
    for origin in (
        listed_origin,
        "http://tools.example",
        f"{listed_origin}:444",
        f"{listed_origin}.other.example",
    ):
        preflight_headers = {"Access-Control-Request-Method": "POST", "Origin": origin}
        preflight_headers["Access-Control-Request-Headers"] = "x-csrf-token, content-type"
        for response in (
            send_request(portal, "OPTIONS", "/api/logout", preflight_headers),
            portal.send_get("/api/session", headers=session_headers | {"Origin": origin}),
        ):
            is_shared = response.headers.get("access-control-allow-origin") == origin
            assert response.is_success == is_shared == (origin == listed_origin)
    headers_without_csrf = {"Cookie": session_headers["Cookie"], "Origin": listed_origin}
    assert send_request(portal, "POST", "/api/logout", headers_without_csrf).status_code == 403


def test_logout_closes_that_sessions_sockets_and_no_others(
    portal: Portal, start_ttyd: Callable[..., FakeTtyd]
) -> None:
    ttyd = start_ttyd()
    logout_headers, other_headers = create_session_headers(portal), create_session_headers(portal)
    with (
        portal.open_websocket(logout_headers) as closed_socket,
        portal.open_websocket(other_headers) as open_socket,
    ):
        response = send_request(portal, "POST", "/api/logout", logout_headers)
        assert "Max-Age=0" in response.headers["set-cookie"]
        assert_closes(closed_socket)
        assert ttyd.finished.get(timeout=TIMEOUT_SECONDS)
        open_socket.send(b"0still here")
        assert open_socket.recv(TIMEOUT_SECONDS) == b"0still here"
    assert portal.send_get("/api/session", headers=logout_headers).status_code == 401
    assert [(e["verdict"], e["user"]) for e in portal.audit.read_events()][-1] == ("ended", USER)
    assert portal.log.read_text() == ""


def test_expiry_closes_sockets(
    start_portal: Callable[..., Portal], start_ttyd: Callable[..., FakeTtyd]
) -> None:
    start_ttyd()
    portal = start_portal(session_seconds=2)
    with (
        portal.open_websocket(create_session_headers(portal)) as browser,
        portal.open_websocket(create_token_headers(portal, seconds=2)) as script,
    ):
        assert_closes(browser, delay_seconds=2)
        assert_closes(script, delay_seconds=2)


def test_changed_login_invalidates_old_sessions(
    portal: Portal, start_ttyd: Callable[..., FakeTtyd]
) -> None:
    start_ttyd()
    with portal.open_websocket(create_session_headers(portal)) as socket:
        temp_path = Path(f"{portal.config.changed_login}.new")
        temp_path.write_text(encode_config(Login.from_password(USER, "a new one")))
        temp_path.replace(portal.config.changed_login)
        assert_closes(socket)
    assert portal.send_get("/", auth=LOGIN).status_code == 401
    assert portal.send_get("/", auth=(USER, "a new one")).status_code == 200


def test_new_password_new_role_and_removal_each_end_a_users_sessions(
    portal: Portal, start_ttyd: Callable[..., FakeTtyd]
) -> None:
    start_ttyd()
    store, ann = (
        users.open_user_store(Path(portal.config.access)),
        users.User.from_password(ANN[1], "operator"),
    )
    demoted_and_back = ann.replace_role("viewer").replace_role("operator")
    for new_records in ({"ann": ann.replace_password(ANN[1])}, {"ann": demoted_and_back}, {}):
        write_records(store, {"ann": ann})
        session_headers = create_session_headers(portal, ANN)
        with portal.open_websocket(session_headers) as socket:
            write_records(store, new_records)
            assert_closes(socket)
        assert portal.send_get("/api/session", headers=session_headers).status_code == 401


def test_token_authenticates_until_revoked(
    portal: Portal, start_ttyd: Callable[..., FakeTtyd]
) -> None:
    start_ttyd()
    bearer = create_token_headers(portal)
    assert portal.send_get("/api/session", headers=bearer).json() == json.loads(
        '{"user": "token:ci", "role": "operator", "login": false, "expires": null, "csrf": null,'
        ' "halted": null}'
    )
    assert "set-cookie" not in portal.send_get("/", headers=bearer).headers
    assert (
        "clide token revoke" in send_request(portal, "POST", "/api/logout", bearer).json()["error"]
    )
    with portal.open_websocket(bearer) as socket:
        create_token_headers(portal)
        assert_closes(socket)
    assert portal.send_get("/api/session", headers=bearer).status_code == 401
    with pytest.raises(InvalidStatus, match="401"):
        portal.open_websocket(bearer)
    assert {event["reason"] for event in portal.audit.read_events()} == {"unknown token"}


def list_terminal_owners(
    portal: Portal, headers: dict[str, str], *, add_terminal: bool = False
) -> list[str]:
    """Return the owner of each visible terminal."""
    if add_terminal:
        assert send_request(portal, "POST", "/api/terminals", headers, b"{}").is_success
    terminal_list = portal.send_get("/api/terminals", headers=headers).json()["terminals"]
    return [terminal["owner"] for terminal in terminal_list]


def test_terminal_ownership_survives_password_change_but_not_name_reuse(portal: Portal) -> None:
    store, ann = (
        users.open_user_store(Path(portal.config.access)),
        users.User.from_password(ANN[1], "operator"),
    )
    write_records(store, {"ann": ann})
    assert list_terminal_owners(portal, create_session_headers(portal, ANN), add_terminal=True) == [
        "ann"
    ]
    write_records(store, {"ann": ann.replace_password("a new one")})
    assert list_terminal_owners(portal, create_session_headers(portal, ("ann", "a new one"))) == [
        "ann"
    ]
    write_records(store, {"ann": users.User.from_password(ANN[1], "operator")})
    assert list_terminal_owners(portal, create_session_headers(portal, ANN)) == []
    assert list_terminal_owners(portal, create_token_headers(portal), add_terminal=True) == [
        "token:ci"
    ]
    assert list_terminal_owners(portal, create_token_headers(portal)) == []


def test_renamed_primary_user_keeps_only_own_terminals(portal: Portal) -> None:
    write_records(
        users.open_user_store(Path(portal.config.access)),
        {"ann": users.User.from_password(ANN[1], "operator")},
    )
    assert list_terminal_owners(portal, create_session_headers(portal, ANN), add_terminal=True) == [
        "ann"
    ]
    assert list_terminal_owners(portal, create_session_headers(portal), add_terminal=True) == [
        USER,
        USER,
    ]
    for name in ("renamed", "ann"):
        Path(portal.config.changed_login).write_text(
            encode_config(Login.from_password(name, "a new one"))
        )
        assert list_terminal_owners(
            portal, create_session_headers(portal, (name, "a new one"))
        ) == [name, name]


def test_corrupt_stores_reject_all_but_primary_user(portal: Portal) -> None:
    directory = Path(portal.config.access)
    write_records(
        users.open_user_store(directory), {"ann": users.User.from_password(ANN[1], "viewer")}
    )
    ann, bearer = create_session_headers(portal, ANN), create_token_headers(portal)
    for file in directory.iterdir():
        file.write_text(file.read_text()[:-2])
    for headers in (ann, bearer) * 2:
        assert portal.send_get("/api/session", headers=headers).status_code == 401
    assert portal.send_get("/", auth=ANN).status_code == 401
    assert (
        portal.send_get("/api/session", headers=create_session_headers(portal)).json()["user"]
        == USER
    )
    assert ["is corrupt" in line for line in portal.log.read_text().splitlines()] == [True, True]


def test_session_survives_portal_crash(portal: Portal) -> None:
    session_headers = create_session_headers(portal)
    portal.process.kill()
    portal.process.wait()
    portal.start()
    assert send_request(portal, "POST", "/api/logout", session_headers).status_code == 204


def test_listed_proxy_is_trusted_on_tcp_listener(
    start_portal: Callable[..., Portal],
) -> None:
    portal = start_portal(proxies=("127.0.0.1/32",))
    forwarded = {"X-Forwarded-For": "198.51.100.9", "X-Forwarded-Proto": "https"}
    response = httpx.get(portal.tcp_url, auth=LOGIN, headers=forwarded, trust_env=False)
    assert "; Secure" in response.headers["set-cookie"]
    assert [event["client"] for event in portal.audit.read_events()] == ["198.51.100.9"]


@pytest.mark.parametrize("fetch_site", ["cross-site", "same-site"])
def test_cross_site_credentials_are_neither_verified_nor_counted(
    portal: Portal, fetch_site: str
) -> None:
    for login in (*[("a", "guess")] * MAX_LOGIN_FAILURES, LOGIN):
        response = portal.send_get("/", auth=login, headers={"Sec-Fetch-Site": fetch_site})
        assert (response.status_code, response.headers["refresh"]) == (
            403,
            "0; url=//localhost:7681/",
        )
    assert portal.send_get("/", auth=LOGIN).status_code == 200


def test_prefetch_or_embedded_request_creates_no_session(portal: Portal) -> None:
    for headers in ({"Sec-Purpose": "prefetch;prerender"}, {"Sec-Fetch-Dest": "image"}):
        response = portal.send_get("/", auth=LOGIN, headers=headers)
        assert (response.status_code, "set-cookie" in response.headers) == (401, False)


@pytest.mark.parametrize(
    ("scope_type", "first_message", "expected_statuses"),
    [
        ("http", None, [401]),
        ("http", {"type": "http.response.start", "status": 200, "headers": []}, [200]),
        ("websocket", {"type": "websocket.accept"}, [None, 1008]),
    ],
    ids=["upload", "stream", "socket whose client does not read"],
)
def test_running_request_is_cancelled_on_token_revocation(
    tmp_path: Path,
    scope_type: str,
    first_message: dict[str, Any] | None,
    expected_statuses: list[int | None],
) -> None:
    secret, token = tokens.create_token("viewer", time.time(), None)
    store = tokens.open_token_store(tmp_path)
    store.path.write_text(store.encode_records({"ci": token}))
    sent = []

    async def run_endless_app(_scope: Scope, receive: Receive, send: Send) -> None:
        if first_message:
            await send(first_message)
        store.path.unlink()
        await receive()

    async def block_forever() -> Message:
        return await asyncio.Future()

    async def record_message(message: Message) -> None:
        if message["type"] != "http.response.body":
            sent.append(message.get("status") or message.get("code"))
        if message["type"] == "websocket.close":
            await block_forever()

    config = PortalConfig(None, "", (), "", 0, "", "", str(tmp_path), "", 1, uploads="")
    headers = [(b"host", b"localhost"), (b"authorization", f"Bearer {secret}".encode())]
    scope = {"type": scope_type, "path": "/x", "headers": headers, "server": ("", None)}
    with open(os.devnull, "w") as devnull:
        app = apply_middleware(run_endless_app, "", "boot", config, AuditLogger(devnull.fileno()))
        asyncio.run(asyncio.wait_for(app(scope, block_forever, record_message), 5))
    assert sent == expected_statuses
