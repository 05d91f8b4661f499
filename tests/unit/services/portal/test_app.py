"""The routes, under real uvicorn."""

import os
from collections.abc import Callable
from pathlib import Path

import httpx
import pytest
from websockets.exceptions import InvalidStatus

from tests.unit.services.portal.harness import (
    LOGIN,
    ORIGIN,
    TIMEOUT_SECONDS,
    FakeTtyd,
    Portal,
    create_listener,
)


def test_base_path_prefixes_all_routes(
    start_portal: Callable[..., Portal], start_ttyd: Callable[..., FakeTtyd]
) -> None:
    start_ttyd()
    portal = start_portal(base_path="/a/b")
    for path in ("/", "/a/b"):
        assert portal.send_get(path, auth=LOGIN).headers["location"] == "/a/b/"
    session = {"Cookie": portal.log_in()}
    assert portal.send_get("/a/b/static/main.js", headers=session).text == "the script"
    assert portal.send_get("/static/main.js", headers=session).status_code == 404
    with portal.open_terminal() as terminal:
        assert terminal.subprotocol == "tty"


def test_static_route_serves_nothing_outside_the_page(portal: Portal) -> None:
    for name in ("%2e%2e/portal.log", "..%2fportal.log", "%00"):
        assert (
            portal.send_get(f"/static/{name}", headers={"Cookie": portal.log_in()}).status_code
            == 404
        )


def test_every_response_has_security_headers(portal: Portal) -> None:
    for response in (
        portal.send_get("/"),
        portal.send_get("/", auth=LOGIN),
        portal.send_get("/x", auth=LOGIN),
    ):
        policy = set(response.headers["content-security-policy"].split("; "))
        assert policy >= {"default-src 'none'", "script-src 'self'", "frame-ancestors 'none'"}
        assert response.headers["x-content-type-options"] == "nosniff"
        assert response.headers["referrer-policy"] == "no-referrer"


def test_forwarded_address_is_trusted_only_from_caddy(portal: Portal) -> None:
    forwarded = {"X-Forwarded-For": "198.51.100.9"}
    portal.send_get("/", auth=LOGIN, headers=forwarded)
    httpx.get(
        portal.tcp_url, auth=LOGIN, headers=forwarded, trust_env=False, timeout=TIMEOUT_SECONDS
    )
    assert [event["client"] for event in portal.audit.read_events()] == [
        "198.51.100.9",
        "127.0.0.1",
    ]


def test_rejected_websocket_never_reaches_ttyd(
    portal: Portal, start_ttyd: Callable[..., FakeTtyd]
) -> None:
    ttyd = start_ttyd()
    cookie = portal.log_in()
    foreign = {"Cookie": cookie, "Origin": "http://localhost:3000"}
    for headers in ({"Origin": ORIGIN}, {"Cookie": cookie}, foreign):
        with pytest.raises(InvalidStatus, match="403"):
            portal.open_websocket(headers)
    assert ttyd.handshakes == []
    assert portal.log.read_text() == ""


def test_health_ignores_base_path_and_host(
    start_portal: Callable[..., Portal], start_ttyd: Callable[..., FakeTtyd]
) -> None:
    start_ttyd()
    response = start_portal(base_path="/a").send_get("/healthz", headers={"Host": "other.example"})
    assert (response.status_code, response.text) == (200, "ok")


def test_health_fails_when_ttyd_is_absent_or_stuck(portal: Portal, directory: Path) -> None:
    assert portal.send_get("/healthz").status_code == 503
    with create_listener(directory / "ttyd.sock"):
        assert portal.send_get("/healthz").status_code == 503


def test_health_fails_when_ttyd_has_wrong_uid(
    start_portal: Callable[..., Portal], start_ttyd: Callable[..., FakeTtyd]
) -> None:
    start_ttyd()
    assert start_portal(agent_uid=os.getuid() + 1).send_get("/healthz").status_code == 503
