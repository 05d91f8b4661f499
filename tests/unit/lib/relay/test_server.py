import json
import signal
import ssl
import subprocess

import pytest
from typer.testing import CliRunner

from clide.host.cli.commands.relay import app
from clide.lib.relay import authenticator, tokens
from clide.lib.relay.callers import CallerRegistry
from clide.util.errors import InvalidInputError, InvalidSettingsError
from tests.lab.relay_server import RelayServer, build_auth_headers


def run_relay_command(directory, *arguments):
    return (
        CliRunner()
        .invoke(app, [*arguments, "--data", str(directory)], catch_exceptions=False)
        .stdout
    )


def test_relay_rejects_cross_origin_requests_and_first_token_disables_anonymous_access(tmp_path):
    with RelayServer(tmp_path) as relay, relay.create_rest_client() as rest:
        body = {"content": "x", "sender": "builder"}
        assert rest.post("/channels/a/messages", json=body).json()["sender"] == "local:builder"
        for url in "/channels/a/messages", f"{relay.url}/mcp":
            for header, value, status in (
                ("host", "rebound.test", 403),
                ("origin", "http://localhost:3000", 403),
                ("origin", "null", 403),
                ("sec-fetch-site", "cross-site", 403),
                ("content-type", "text/plain", 415),
            ):
                assert rest.post(url, json=body, headers={header: value}).status_code == status
        token = run_relay_command(tmp_path, "token", "add", "a", "--read", "a,b:*").strip()
        statuses = [
            rest.get("/ping").status_code for _ in range(authenticator.MAX_AUTH_FAILURES + 1)
        ]
        assert statuses == [401] * authenticator.MAX_AUTH_FAILURES + [429]
        assert rest.get("/ping", headers=build_auth_headers(token)).json()["you"] == "a"
        (token_info,) = json.loads(run_relay_command(tmp_path, "token", "list", "--json"))["tokens"]
        assert (token_info["read"], token_info["write"]) == (["a", "b:*"], [])
        assert "local:builder" in run_relay_command(tmp_path, "audit")
        assert all(token.encode() not in file.read_bytes() for file in tmp_path.glob("*.[dj]*"))
        run_relay_command(tmp_path, "token", "revoke", "a")
        assert rest.get("/ping").is_error
    file = tokens.open_token_store(tmp_path).path
    for corrupt_file in lambda: None, lambda: file.write_text("{"), file.unlink:
        corrupt_file()
        assert not CallerRegistry(
            tmp_path, relay.storage.database, needs_token=False
        ).allows_anonymous()


@pytest.mark.parametrize(
    ("has_token", "options", "cause"),
    [
        (False, ["--host", "0.0.0.0", "--trusted-host", "relay.test"], "no token"),
        (False, ["--trusted-host", "relay.test"], "no token"),
        (True, ["--host", "0.0.0.0"], "--trusted-host"),
        (True, ["--trusted-host", "*"], "invalid host name"),
        (True, ["--tls-cert", "missing.pem"], "require each other"),
        (True, ["--tls-cert", "missing.pem", "--tls-key", "missing.pem"], "PEM"),
        (True, ["--retention", "soon"], "Invalid duration"),
        (True, ["--stdio"], "RELAY_TOKEN"),
    ],
)
def test_serve_rejects_unsafe_options(tmp_path, has_token, options, cause):
    if has_token:
        run_relay_command(tmp_path, "token", "add", "a")
    with pytest.raises((InvalidInputError, InvalidSettingsError), match=cause):
        run_relay_command(tmp_path, "serve", *options)


def test_serve_uses_https_and_closes_streams_on_sigterm(tmp_path):
    certificate, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    subprocess.run(
        f"openssl req -x509 -newkey ed25519 -nodes -subj /CN=relay -out {certificate} -keyout {key}"
        " -addext subjectAltName=IP:127.0.0.1".split(),
        check=True,
        capture_output=True,
    )
    relay = RelayServer(
        tmp_path, "--tls-cert", certificate, "--tls-key", key, "--trusted-host", "r.test"
    )
    token = relay.create_token("a")
    with (
        relay,
        relay.create_rest_client(token, ssl.create_default_context(cafile=certificate)) as rest,
        rest.stream("GET", "/events", headers={"host": "r.test"}) as stream,
    ):
        assert (stream.url.scheme, stream.status_code) == ("https", 200)
        relay.process.send_signal(signal.SIGTERM)
        assert stream.read() == b": open\n\n"


def test_deleted_token_file_still_disables_anonymous_access(tmp_path):
    run_relay_command(tmp_path, "token", "add", "a")
    tokens.open_token_store(tmp_path).path.unlink()
    assert not CallerRegistry(tmp_path, tmp_path / "relay.db", needs_token=False).allows_anonymous()
