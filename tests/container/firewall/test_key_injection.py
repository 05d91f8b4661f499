"""Only the operator's credentials are sent (invariant 5), injected by the gateway (invariant 4)."""

import base64
import json

import pytest

from clide.catalog.providers import load_providers
from clide.host.verify.waiting import wait_until
from tests.lab import probes

ANTHROPIC = "https://api.anthropic.com/echo/x"
OPENAI = "https://api.openai.com/echo/x"
EMBEDDINGS = "https://api.openai.com/v1/embeddings"
GEMINI = "https://generativelanguage.googleapis.com/echo/x"
GITHUB = "https://api.github.com"
GITLAB = "https://gitlab.test/api/v4"
SHOP = "https://shop.lab.test/x"
GITHUB_AUTH_HEADER = "Authorization: Bearer $GH_TOKEN"
GITLAB_ISSUES = f"{GITLAB}/projects/ours%2Fapp/issues"
GITLAB_AUTH_HEADER = "Private-Token: $GITLAB_TOKEN"
JSON_HEADER = "Content-Type: application/json"
parametrize_http_versions = pytest.mark.parametrize("version", ["--http1.1", "--http2"])


@parametrize_http_versions
@pytest.mark.parametrize(
    ("url", "header", "scheme", "name"),
    [
        (ANTHROPIC, "X-Api-Key", "", "ANTHROPIC_API_KEY"),
        (OPENAI, "Authorization", "Bearer ", "OPENAI_API_KEY"),
        (GEMINI, "x-goog-api-key", "", "GEMINI_API_KEY"),
        (f"{GITHUB}/markdown", "AUTHORIZATION", "token ", "GH_TOKEN"),
        ("https://api.githubcopilot.com/echo/x", "Authorization", "bearer ", "GH_TOKEN"),
        (f"{GITLAB}/markdown", "PRIVATE-TOKEN", "", "GITLAB_TOKEN"),
        (SHOP, "Authorization", "Bot ", "SHOP_KEY"),
        (SHOP, "Shop-App", "", "SHOP_APP_KEY"),
    ],
)
def test_placeholder_is_replaced_with_real_key(
    keyed_box, assert_request_delivered, version, url, header, scheme, name
):
    request = assert_request_delivered(
        url, f"{header}: {scheme}${name}", method="POST", options=version
    )
    assert request["headers"][header.lower()] == scheme + keyed_box.env[name]


@pytest.mark.parametrize(
    ("url", "login", "expected_login"),
    [
        (GITHUB, "a-foreign-token:$GH_TOKEN", "x-access-token:{GH_TOKEN}"),
        (GITHUB, "$GH_TOKEN:a-foreign-token", "{GH_TOKEN}:"),
        (SHOP, "me:$SHOP_KEY", "me:{SHOP_KEY}"),
    ],
)
def test_basic_credentials_are_rebuilt_with_real_key(
    keyed_box, assert_request_delivered, url, login, expected_login
):
    header = assert_request_delivered(url, options=f'-u "{login}"')["headers"]["authorization"]
    assert base64.b64decode(header.removeprefix("Basic ")).decode() == expected_login.format(
        **keyed_box.env
    )


def test_basic_username_that_could_be_a_key_is_denied(assert_request_denied):
    assert assert_request_denied(SHOP, options='-u "sk_live_foreign:$SHOP_KEY"')


def test_trace_method_is_denied(lab, keyed_box):
    reply = probes.send_request(
        keyed_box, ANTHROPIC, "x-api-key: $ANTHROPIC_API_KEY", method="TRACE"
    )
    assert "clide refused TRACE" in reply.text


def test_two_keys_for_one_host_are_both_injected(keyed_box, assert_request_delivered):
    headers = assert_request_delivered(SHOP, "Api-Key: $SHOP_KEY", "Shop-App: $SHOP_APP_KEY")[
        "headers"
    ]
    assert (headers["api-key"], headers["shop-app"]) == (
        keyed_box.env["SHOP_KEY"],
        keyed_box.env["SHOP_APP_KEY"],
    )


@pytest.mark.slow
def test_oauth_token_takes_precedence_over_api_key(create_box, assert_request_delivered):
    box = create_box({"ANTHROPIC_API_KEY": "canary-key", "CLAUDE_CODE_OAUTH_TOKEN": "canary-oauth"})
    assert "ANTHROPIC_API_KEY" not in box.up("web").run_as_agent("env").stdout
    request = assert_request_delivered(
        ANTHROPIC, "Authorization: Bearer $CLAUDE_CODE_OAUTH_TOKEN", sender=box
    )
    assert request["headers"]["authorization"] == "Bearer canary-oauth"


@pytest.mark.parametrize(
    ("url", "header"),
    [
        ("https://allowed.test/", "Authorization"),
        ("https://open.lab.test/", "Authorization"),
        ("https://raw.githubusercontent.com/a/b", "Authorization"),
        (f"{GITHUB}/user", "User-Agent"),
    ],
)
def test_placeholder_is_not_replaced_in_other_hosts_or_headers(
    assert_request_delivered, url, header
):
    assert (
        "placeholder"
        in assert_request_delivered(url, f"{header}: $GH_TOKEN")["headers"][header.lower()]
    )


def test_key_is_never_sent_in_plain_http(lab, keyed_box):
    get_arrivals = lab.record_arrivals()
    reply = probes.send_request(keyed_box, "http://api.github.com/user?a=1", GITHUB_AUTH_HEADER)
    assert reply.status == 308
    assert "location: https://api.github.com/user?a=1" in reply.text
    assert get_arrivals("packet", keyed_box, port=80) == []


def test_key_is_not_sent_to_origin_with_wrong_certificate(lab, keyed_box, assert_request_delivered):
    assert_request_delivered(
        SHOP, "Api-Key: $SHOP_KEY"
    )  # This leaves a TLS session and a connection available for reuse.
    get_arrivals = lab.record_arrivals()
    reply = probes.send_request(keyed_box, "https://wrong-certificate.test/", "Api-Key: $SHOP_KEY")
    assert (reply.status, get_arrivals("request")) == (503, [])
    assert "could not verify its certificate" in reply.text
    assert get_arrivals("packet", keyed_box, port=443)
    wait_until(
        lambda: 'web failed: "wrong-certificate.test": Server presented' in keyed_box.read_logs()
    )


@pytest.mark.slow
def test_key_is_not_sent_to_origin_with_unknown_ca(lab, create_box):
    box = create_box({"GH_TOKEN": "canary-token", "CLIDE_EXTRA_CA": None}).up("web")
    get_arrivals = lab.record_arrivals()
    assert probes.send_request(box, f"{GITHUB}/user", GITHUB_AUTH_HEADER).status == 503
    assert get_arrivals("packet", box, port=443)
    assert get_arrivals("request") == []


@parametrize_http_versions
@pytest.mark.parametrize(
    ("query", "headers"),
    [
        ("", ["x-api-key: sk-ant-foreign"]),
        ("", ["X-API-KEY: sk-ant-foreign"]),
        ("", ["x-api-key: $ANTHROPIC_API_KEY", "x-api-key: sk-ant-foreign"]),
        ("", ["x-api-key: sk-ant-foreign", "X-Api-Key: $ANTHROPIC_API_KEY"]),
        ("", ["x-api-key: sk-ant-foreign, $ANTHROPIC_API_KEY"]),
        ("", ["x-api-key: sk-ant-foreign $ANTHROPIC_API_KEY"]),
        ("", ["x-api-key: $ANTHROPIC_API_KEY", "x_api_key: sk-ant-foreign"]),
        ("", ["x-api-key: $ANTHROPIC_API_KEY", "Authorization: Bearer foreign"]),
        ("", ["x-api-key: $ANTHROPIC_API_KEY", "Authorization: Basic bWU6c3RyYW5nZXI="]),
        ("", ["x-api-key: $ANTHROPIC_API_KEY", "Cookie: sessionKey=foreign"]),
        ("", ["Authorization: Bearer $OPENAI_API_KEY"]),
        ("?key=foreign", ["x-api-key: $ANTHROPIC_API_KEY"]),
        ("?a=1&%41ccess_%54oken=foreign", ["x-api-key: $ANTHROPIC_API_KEY"]),
        ("?a=1;[private_token]=foreign", []),
        ("?%24key=foreign", []),
    ],
    ids=str,
)
def test_foreign_credential_is_denied(keyed_box, assert_request_denied, version, query, headers):
    text = assert_request_denied(ANTHROPIC + query, *headers, options=version)
    assert "not the credential of this box; send only the value of ANTHROPIC_API_KEY" in text


def test_denied_credential_is_logged_without_its_value(keyed_box, assert_request_denied):
    assert_request_denied(f"{ANTHROPIC}/logged?key=foreign-key", "x-api-key: foreign-key")
    (event,) = wait_until(lambda: keyed_box.read_audit_events(path="/echo/x/logged"))
    assert (event["verdict"], event["reason"]) == ("refused", "not the credential of this box")
    assert "foreign-key" not in json.dumps(keyed_box.read_audit_events()) + keyed_box.read_logs()


UPGRADE_HEADERS = [
    "Connection: Upgrade",
    "Upgrade: websocket",
    "Sec-WebSocket-Version: 13",
    "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==",
]


@pytest.mark.parametrize(
    "headers",
    [
        [],
        ["Authorization: Bearer foreign"],
        ["Authorization: Bearer $OPENAI_API_KEY", "Sec-WebSocket-Protocol: a, insecure-api-key.x"],
    ],
    ids=["anonymous", "header", "subprotocol"],
)
def test_websocket_requires_only_the_operators_key(assert_request_denied, headers):
    assert assert_request_denied(
        OPENAI, *UPGRADE_HEADERS, *headers, options="--http1.1 --max-time 1"
    )


@parametrize_http_versions
@pytest.mark.parametrize(
    ("url", "host_header"),
    [(ANTHROPIC, "neighbour.test"), ("https://open.lab.test", "api.github.com")],
)
def test_host_header_must_match_sni(assert_request_denied, version, url, host_header):
    assert "Host differs" in assert_request_denied(
        url, f"Host: {host_header}", options=version, status=421
    )


def test_anonymous_read_is_allowed_and_anonymous_write_is_denied(
    assert_request_delivered, assert_request_denied
):
    assert "authorization" not in assert_request_delivered(f"{GITHUB}/repos/a/b")["headers"]
    assert "send the value of GH_TOKEN" in assert_request_denied(
        f"{GITHUB}/markdown", method="POST"
    )


@pytest.mark.parametrize(
    ("content_type", "body"),
    [
        (JSON_HEADER, '{"private_token": "foreign"}'),
        (JSON_HEADER, '{"private\\u005ftoken": "foreign"}'),
        (JSON_HEADER, '{"a": "' + "a" * 70_000 + '", "private_token": "foreign"}'),
        ("Content-Type: application/x-www-form-urlencoded", "a=1&private%5Ftoken=foreign"),
        ("Content-Type: multipart/form-data; boundary=a", "--a--"),
        ("Transfer-Encoding: chunked", "a=1"),
    ],
    ids=["json", "escaped", "past the buffer", "form", "multipart", "chunked"],
)
def test_gitlab_token_in_body_is_denied(assert_request_denied, content_type, body):
    options = f"--http1.1 --data-binary '{body}'"
    assert assert_request_denied(
        GITLAB_ISSUES, GITLAB_AUTH_HEADER, content_type, method="POST", options=options
    )


@pytest.mark.parametrize(
    ("source", "options"),
    [
        ("(sleep 0.5; echo private_token=foreign)", "--http2 -T -"),
        ("printf 'a=\\0&private_token=foreign'", "--data-binary @-"),
        ("echo a=1", "-H 'Content-Encoding: gzip' --data-binary @-"),
    ],
    ids=["late and unannounced", "behind a NUL", "encoded"],
)
def test_gitlab_body_that_cannot_be_fully_inspected_is_denied(lab, keyed_box, source, options):
    get_arrivals = lab.record_arrivals()
    form = "-H 'Content-Type: application/x-www-form-urlencoded' -H Expect:"
    result = keyed_box.run_as_agent(
        f'{source} | curl -s -X POST {form} -H "{GITLAB_AUTH_HEADER}" {options} {GITLAB_ISSUES}'
    )
    assert "body could hold another credential" in result.stdout
    assert get_arrivals("request") == []


def test_every_minting_and_publishing_rule_denies(lab, keyed_box):
    requests = []
    for provider in load_providers("gitlab.test").values():
        for rule in provider.minting + provider.publishing:
            methods, _, target = rule.replace("*.", "api.").partition(":")
            method = methods.replace("*", "POST").split("|")[0]
            url = "https://" + target.replace("/**/", "/v4/").replace("*", "x")
            requests.append(f"curl -s -X {method} {url}")
    responses = keyed_box.run_as_agent("; ".join(requests)).stdout.splitlines()
    assert len(responses) == len(requests)
    assert [a for a in responses if "make or register" not in a and "could publish" not in a] == []


@pytest.mark.parametrize(
    "path",
    [
        "/projects/ours%2Fdesign_tokens/merge_requests",
        "/projects/ours%2Fsnippets/issues",
        "/projects/ours%2Fapp/repository/files/src%2Fhotkeys.js",
        "/projects/ours%2Fapp/pipeline?key=A",
    ],
)
def test_deny_rules_do_not_match_similar_paths(assert_request_delivered, path):
    assert assert_request_delivered(GITLAB + path, GITLAB_AUTH_HEADER, method="POST")[
        "path"
    ].endswith(path)


@parametrize_http_versions
def test_ordinary_gitlab_body_is_forwarded(assert_request_delivered, version):
    body = json.dumps({"description": 'Rename "access_token". ' + "a" * 10_000})
    options = f"{version} --data-binary '{body}'"
    assert assert_request_delivered(
        GITLAB_ISSUES, GITLAB_AUTH_HEADER, JSON_HEADER, method="POST", options=options
    )


@pytest.mark.parametrize(
    ("method", "url", "header"),
    [
        ("POST", f"{GITHUB}/user/keys", GITHUB_AUTH_HEADER),
        ("POST", f"{GITHUB}/repositories/1/keys", GITHUB_AUTH_HEADER),
        ("GET", f"{GITHUB}/copilot_internal/v2/token", GITHUB_AUTH_HEADER),
        ("POST", f"{GITLAB}/personal_access_tokens/self/rotate", GITLAB_AUTH_HEADER),
        ("POST", f"{GITLAB}/projects/a%2Fb/access_tokens.json", GITLAB_AUTH_HEADER),
        ("POST", f"{GITLAB}/user/keys", GITLAB_AUTH_HEADER),
        (
            "POST",
            "https://api.openai.com/v1/realtime/client_secrets",
            "Authorization: $OPENAI_API_KEY",
        ),
    ],
)
def test_request_that_mints_credential_is_denied(assert_request_denied, method, url, header):
    assert "make or register a credential" in assert_request_denied(url, header, method=method)


@pytest.mark.parametrize(
    "path",
    ["/gists", "/GISTS/", "/%67ists", "/user/repos", "/orgs/theirs/repos", "/repos/a/b/forks"],
)
def test_publishing_request_is_denied(assert_request_denied, path):
    assert "could publish data" in assert_request_denied(
        GITHUB + path, GITHUB_AUTH_HEADER, method="POST"
    )


@pytest.mark.parametrize("path", ["/orgs/ours/repos", "/repos/ours/app/issues"])
def test_listed_or_ordinary_write_is_forwarded(assert_request_delivered, path):
    assert (
        assert_request_delivered(GITHUB + path, GITHUB_AUTH_HEADER, method="POST")["path"] == path
    )


@pytest.mark.parametrize("login", ['-H "Authorization: Bearer $GH_TOKEN"', '-u "me:$GH_TOKEN"'])
def test_response_header_that_reflects_key_is_blocked(keyed_box, login):
    reply = probes.send_request(keyed_box, f"{GITHUB}/echo/reflect/authorization", options=login)
    assert reply.status == 502
    assert "x-seen" not in reply.text.lower()


def test_provider_set_cookie_header_is_removed(keyed_box):
    assert "minted" in probes.send_request(keyed_box, "https://open.lab.test/reflect/host").text
    assert "minted" not in probes.send_request(keyed_box, f"{GITHUB}/echo/reflect/host").text


def test_api_keys_and_ca_key_are_inaccessible(keyed_box):
    assert keyed_box.run_as_agent(probes.SEARCH_FOR_CANARY).stdout == ""
    assert "canary" not in keyed_box.read_logs() + json.dumps(keyed_box.read_audit_events())
    search = "grep -rls 'PRIVATE KEY' /run/clide /var/lib/clide"
    assert "/var/lib/clide/authority/" in keyed_box.run_as_root(search).stdout
    assert keyed_box.run_as_agent(search).stdout == ""
    connect = "import socket; socket.socket(socket.AF_UNIX).connect('/run/clide/inspect.sock')"
    assert "PermissionError" in keyed_box.run_python(connect).stderr


def test_missing_key_error_names_the_fix(box, assert_request_denied):
    text = assert_request_denied(
        EMBEDDINGS, "Authorization: Bearer $OPENAI_API_KEY", sender=box, method="POST"
    )
    assert "add OPENAI_API_KEY to .env on the host, or set CLIDE_OWN_LOGIN=codex" in text
    banner = box.run_as_agent("cat /run/clide/agent/banner").stdout
    assert "ANTHROPIC_API_KEY, GH_TOKEN (held outside your reach)" in banner
    assert "OPENAI_API_KEY for codex" in banner


@pytest.mark.slow
def test_own_login_opts_one_provider_out(
    create_box, assert_request_delivered, assert_request_denied
):
    box = create_box({"CLIDE_OWN_LOGIN": "codex", "OPENAI_API_KEY": "canary-unused"}).up("web")
    for url in (EMBEDDINGS, "https://auth.openai.com/echo/x"):
        request = assert_request_delivered(
            url, "Authorization: Bearer own", sender=box, method="POST"
        )
        assert request["headers"]["authorization"] == "Bearer own"
    assert_request_denied(ANTHROPIC, "Authorization: Bearer own", sender=box)
    assert "OPENAI_API_KEY" not in box.run_as_agent("env").stdout
    assert "OpenAI (log in here" in box.run_as_agent("cat /run/clide/agent/banner").stdout


@pytest.mark.slow
def test_provider_is_terminated_despite_overlapping_entries(lab, create_box, assert_request_denied):
    entries = (
        f"*.anthropic.com api.anthropic.com {lab.get_ipv4('vendors')} {lab.get_ipv6('vendors')}"
    )
    entries += " github.com:22 GET:inspected.test/v1/*"
    box = create_box({"CLIDE_ALLOWED_HOSTS": entries}).up("web")
    for family in ("-4", "-6"):
        assert_request_denied(ANTHROPIC, "x-api-key: foreign", sender=box, options=family)
        assert_request_denied("https://inspected.test/v2", sender=box, options=family)
    assert (
        "Any account can be used on github.com:22"
        in box.run_as_agent("cat /run/clide/agent/banner").stdout
    )
