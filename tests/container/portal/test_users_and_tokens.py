"""Users, tokens, live password changes and trusted proxies, through Caddy."""

import json
import secrets
from contextlib import contextmanager

import httpx
import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from clide.host.verify.waiting import wait_until
from tests.lab import terminal

REVOCATION_TIMEOUT_SECONDS = 5
ACCESS_DIRECTORY = "/var/lib/clide/access"


def get_page(box, user, password, **options):
    return httpx.get(box.url, auth=(user, password), **options)


def get_session(box, headers):
    return httpx.get(f"{box.url}api/session", headers=headers)


@contextmanager
def open_panel_stream(box, headers):
    url, origin = f"ws{box.url.removeprefix('http')}api/panel/live", box.url.rstrip("/")
    with connect(url, additional_headers=headers, origin=origin, proxy=None) as connection:
        yield connection


def assert_connection_closes(connection):
    with pytest.raises(ConnectionClosed, match="1008"):  # noqa: PT012 - updates may come first
        while True:
            connection.recv(REVOCATION_TIMEOUT_SECONDS)


def test_token_is_hashed_inaccessible_to_agent_and_revocable(box):
    result = box.run_cli("token", "add", "ci", "--role", "viewer", "--for", "1h")
    secret = result.stdout.strip()
    bearer = {"Authorization": f"Bearer {secret}"}
    assert get_session(box, bearer).json()["user"] == "token:ci"
    change = {"entry": "unlisted.test", "seconds": 60}
    assert httpx.post(f"{box.url}api/allow", json=change, headers=bearer).status_code == 403
    (token_row,) = json.loads(box.run_cli("token", "list", "--json").stdout)["tokens"]
    assert (token_row["name"], round(token_row["expires"] - token_row["created"])) == ("ci", 3600)
    assert "already a token" in box.run_cli("token", "add", "ci").stderr
    assert (
        secret
        not in box.run_as_root(f"cat {ACCESS_DIRECTORY}/tokens.json").stdout + box.read_logs()
    )
    for command in (
        f"cat {ACCESS_DIRECTORY}/tokens.json",
        f"touch {ACCESS_DIRECTORY}/x",
        "clide-control token list",
    ):
        assert box.run_as_agent(command).failed
    with open_panel_stream(box, bearer) as connection:
        assert box.run_cli("token", "revoke", "ci").returncode == 0
        assert_connection_closes(connection)
    assert get_session(box, bearer).status_code == 401


@pytest.mark.slow
def test_users_are_added_changed_and_removed(box):
    first_password, second_password = f"é {secrets.token_hex(8)} ", secrets.token_hex(8)
    for arguments, user_input, expected_message in (
        (("add", "ann"), "changeme123456", "is a sample"),
        (("add", "ann"), "", "No password"),
        (("add", "ann"), f"{second_password}\nmore", "one line"),
        (("add", "ann", second_password), "", "command line"),
        (("add", box.user), second_password, "is TTYD_USER"),
        (("passwd", box.user), second_password, "Edit that login in .env"),
        (("add", "token:ci"), second_password, "Invalid name"),
        (("passwd", "ann"), second_password, "There is no user"),
    ):
        result = box.run_cli("user", *arguments, input=user_input)
        assert (result.returncode, result.stderr.count("\n")) == (1, 1)
        assert expected_message in result.stderr
        assert second_password not in result.stderr
    assert box.run_cli("user", "add", "ann", input=f"{first_password}\n").returncode == 0
    assert box.run_cli("user", "list").stdout.split() == ["NAME", "ROLE", "ann", "operator"]
    assert (
        first_password.strip() not in box.run_as_root(f"cat {ACCESS_DIRECTORY}/users.json").stdout
    )
    for password, change in (
        (first_password, ("passwd", "ann")),
        (second_password, ("role", "ann", "viewer")),
        (second_password, ("remove", "ann")),
    ):
        cookie = {"Cookie": get_page(box, "ann", password).headers["Set-Cookie"].partition(";")[0]}
        with open_panel_stream(box, cookie) as connection:
            assert box.run_cli("user", *change, input=second_password).returncode == 0
            assert_connection_closes(connection)
    assert get_page(box, "ann", second_password).status_code == 401


@pytest.mark.slow
@pytest.mark.parametrize("firewall", ["1", "0"])
def test_password_edit_applies_despite_another_invalid_setting(start_box, firewall):
    box = start_box({"CLIDE_FIREWALL": firewall})
    old_password, box.password = box.password, secrets.token_hex(12)
    with open_panel_stream(
        box, {"Cookie": get_page(box, box.user, old_password).headers["Set-Cookie"]}
    ) as connection:
        box.write_env(TTYD_PASS=box.password, CLIDE_ALLOWED_HOSTS="*.com")
        assert_connection_closes(connection)
    assert get_page(box, box.user, old_password).status_code == 401
    session = terminal.log_in(box)

    box.write_env(TTYD_PASS="short", CLIDE_ALLOWED_HOSTS=None)
    wait_until(lambda: "TTYD_PASS has under 12" in box.read_logs())
    box.write_env(TTYD_USER=None, TTYD_PASS=None, TTYD_NO_AUTH="true")
    box.run_as_root("sleep 2")
    assert httpx.get(box.url).status_code == 401
    assert get_session(box, session).status_code == 200

    box.write_env(TTYD_USER="renamed", TTYD_PASS=box.password, TTYD_NO_AUTH=None)
    wait_until(lambda: get_session(box, session).status_code == 401)
    assert get_page(box, "renamed", box.password).status_code == 200
    assert box.password not in box.read_logs()


@pytest.mark.slow
def test_restart_ends_sessions_and_keeps_users_and_tokens(start_box):
    box, password = start_box(), secrets.token_hex(8)
    assert box.run_cli("user", "add", "ann", input=password).returncode == 0
    add_commands = " & ".join(f"clide-control token add t{index} viewer 0" for index in range(6))
    result = [
        json.loads(expected_message)
        for expected_message in box.run_as_root(f"{add_commands}; wait").stdout.splitlines()
    ]
    session = terminal.log_in(box)
    box.run_compose("restart", "web")
    box.wait_until_healthy()
    assert get_session(box, session).status_code == 401
    assert get_page(box, "ann", password).status_code == 200
    bearers = [{"Authorization": f"Bearer {token['token']}"} for token in result]
    assert [get_session(box, bearer).status_code for bearer in bearers] == [200] * 6

    box.run_as_root(f"echo damaged > {ACCESS_DIRECTORY}/users.json")
    assert get_page(box, "ann", password).status_code == 401
    assert get_page(box, box.user, box.password).status_code == 200
    assert "users.json is corrupt" in box.run_cli("user", "add", "bob", input=password).stderr
    assert box.run_as_root(f"cat {ACCESS_DIRECTORY}/users.json").stdout == "damaged\n"


@pytest.mark.slow
def test_forwarded_headers_are_trusted_only_from_listed_proxy(lab, start_box):
    ranges = (part["Subnet"] for part in lab.network.attrs["IPAM"]["Config"])
    box = start_box({"CLIDE_TRUSTED_PROXIES": " ".join(ranges)})
    lab.network.connect(f"{box.name}-caddy-1")
    forged = {"X-Forwarded-For": "198.51.100.1, 198.51.100.9", "X-Forwarded-Proto": "https"}
    forged["X-Received-Forwarded-For"] = "198.51.100.2"
    headers = [f"-H{name}: {value}" for name, value in forged.items()]
    curl_command = ["curl", "-sI", "-u", f"{box.user}:{box.password}"]
    curl_command.append(f"http://{box.get_addresses('caddy')[0]}:7681/")

    proxied_response = lab.host.exec_run([*curl_command, *headers]).output.decode()
    assert "; Secure" in proxied_response
    assert "strict-transport-security" in proxied_response.lower()
    assert "; Secure" not in lab.host.exec_run(curl_command).output.decode()
    assert (
        "Secure" not in get_page(box, box.user, box.password, headers=forged).headers["Set-Cookie"]
    )
    wait_until(lambda: len(box.read_audit_events(event="login")) == 3)
    forwarded_client, *peers = (event["client"] for event in box.read_audit_events(event="login"))
    assert forwarded_client == "198.51.100.9"
    assert not {"198.51.100.1", "198.51.100.2", "198.51.100.9", "unknown"} & set(peers)
