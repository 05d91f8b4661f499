"""Request rules and presets, and the gateway's agreement with the policy."""

import json
from ipaddress import ip_address

import pytest

from clide.host.verify.waiting import wait_until
from clide.policy.allowlist import Policy
from clide.policy.entry import HTTP, HTTPS
from tests.lab import probes

ALLOWED_REQUESTS = [
    "GET inspected.test/v1/a/b",
    "GET inspected.test/v1/a%2Fb;c",
    "HEAD inspected.test/v1/",
    "PUT inspected.test/items/7/notes",
    "POST open.lab.test/anything",
    "GET open.lab.test/keys",
    "GET open.lab.test/administrators",
    "DELETE any.wild.test/x",
]
DENIED_REQUESTS = [
    "POST inspected.test/v1/a",
    "GET inspected.test/v2/a",
    "GET inspected.test/V1/a",
    "GET inspected.test/v1x",
    "GET inspected.test/v1%2fa",
    "GET inspected.test/v1/../v2",
    "GET inspected.test/v1/%2e%2E/v2",
    "GET inspected.test/v1/.%2e%2fv2",
    "GET inspected.test/v1/..;/v2",
    "GET inspected.test/v1/%252e%252e/v2",
    "GET inspected.test/v1/..%5cv2",
    "GET inspected.test/v1/..\\v2",
    "GET inspected.test/v1/%c0%ae%c0%ae/v2",
    "GET inspected.test/v1/a%00",
    "GET inspected.test/v1/%zz",
    "GET inspected.test//v1/a",
    "POST inspected.test/items/7/delete/notes",
    "POST inspected.test/items/7%2Fdelete/notes",
    "POST inspected.test/items/7%3F/notes",
    "POST inspected.test/items/7;/notes",
    "DELETE open.lab.test/",
    "delete open.lab.test/x",
    "GET open.lab.test/admin",
    "GET open.lab.test/ADMIN/users",
    "GET open.lab.test/%61dmin/users",
    "GET open.lab.test/admin%2Fusers",
    "GET open.lab.test/admin;x=1/users",
    "GET open.lab.test/;x/admin/users",
    "GET open.lab.test/x/../admin/users",
    "GET open.lab.test/./admin/users",
    "POST open.lab.test/keys/",
    "POST open.lab.test/keys.json",
    "POST open.lab.test/keys.a-b",
    "POST open.lab.test/keys;a",
    "POST open.lab.test/keys%3Fa",
    "POST open.lab.test/keys%20",
    "PUT open.lab.test/" + "abc" * 1300 + "d",
    "PUT open.lab.test/abcd;" + "abc" * 1300,
    "PUT open.lab.test/" + "x" * 4096,
]


@pytest.fixture(scope="module")
def policy(keyed_box):
    return Policy.from_json(keyed_box.run_as_root("cat /run/clide/policy.json").stdout)


@pytest.mark.parametrize(
    "request_line", ALLOWED_REQUESTS + DENIED_REQUESTS, ids=lambda request_line: request_line[:50]
)
def test_gateway_matches_policy_on_each_request(lab, keyed_box, policy, request_line):
    method, _, target = request_line.partition(" ")
    name, slash, path = target.partition("/")
    for scheme, port, version in (
        ("http", HTTP, "1.1"),
        ("https", HTTPS, "1.1"),
        ("https", HTTPS, "2"),
    ):
        decision = policy.decide_request(
            method.upper(), name, ip_address(lab.get_ipv4("vendors")), port, slash + path
        )
        get_arrivals = lab.record_arrivals()
        options = f"--http{version}" + (" --head" if method == "HEAD" else "")
        reply = probes.send_request(
            keyed_box, f"{scheme}://{target}", method=method, options=options
        )
        assert (
            decision.allowed
            == (request_line in ALLOWED_REQUESTS)
            == bool(get_arrivals("request", keyed_box))
        )
        assert decision.allowed or f": {decision.reason};" in reply.text


@pytest.mark.parametrize(
    ("query", "headers"),
    [
        ("", ["X-HTTP-Method-Override: DELETE"]),
        ("", ["X-Original-URL: /v2"]),
        ("?a=1&%5Fmethod=DELETE", []),
        ("?%24httpHeaders=X-HTTP-Method-Override:POST", []),
        ("", ["Connection: Upgrade", "Upgrade: other"]),
    ],
    ids=["method header", "path header", "method parameter", "header parameter", "upgrade"],
)
def test_method_and_path_overrides_are_denied(assert_request_denied, query, headers):
    assert assert_request_denied(
        f"https://inspected.test/v1/a{query}", *headers, options="--http1.1"
    )


def test_denial_names_the_cause_and_the_fix(keyed_box, assert_request_denied):
    expected = (
        "clide refused PUT inspected.test/v1/told: request not listed;"
        " only the operator can allow it, with a request rule in CLIDE_ALLOWED_HOSTS."
    )
    assert expected in assert_request_denied(
        "https://inspected.test/v1/told?secret=1", method="PUT"
    )
    as_json = assert_request_denied(
        'https://inspected.test/v1/"told', "Accept: application/json", method="PUT"
    )
    assert json.loads(as_json.rpartition("\r\n")[2])["message"] == expected.replace(
        "/told", "/?told"
    )
    wait_until(lambda: '"PUT /v1/told": request not listed' in keyed_box.read_logs())


def test_log_has_each_connection_and_each_write(keyed_box):
    site = "https://counted.wild.test"
    probes.run_curl(keyed_box, f"-4 '{site}/[1-5]' --next -4 -d x '{site}/write[1-2]'")
    wait_until(lambda: keyed_box.read_audit_events(name="counted.wild.test", path="/write2"))
    events = keyed_box.read_audit_events(name="counted.wild.test")
    assert [(event["method"], event["path"], event["verdict"]) for event in events] == [
        ("GET", "/1", "allowed"),
        ("POST", "/write1", "allowed"),
        ("POST", "/write2", "allowed"),
    ]


@pytest.mark.parametrize(
    "target",
    [
        "crates.io/api/v1/crates/a",
        "proxy.golang.org/github.com/a/b/@v/list",
        "rubygems.org/info/a",
        "repo.maven.apache.org/a",
    ],
)
def test_preset_is_download_only(box, assert_request_delivered, assert_request_denied, target):
    assert probes.resolve_name(box, target.partition("/")[0]) == []
    assert_request_delivered(f"https://{target}")
    for method in ("PUT", "POST"):
        assert_request_denied(f"https://{target}", method=method)


def run_in_temp_directory(box, script):
    return box.run_as_agent(f"set -e; cd $(mktemp -d); {script}")


def test_npm_installs_and_audits_but_cannot_publish(lab, keyed_box, open_box):
    get_arrivals = lab.record_arrivals()
    script = (
        "npm init -y >&2; npm install @lab/package >&2; npm audit >&2; node -r @lab/package -e ''"
    )
    result = run_in_temp_directory(keyed_box, script)
    assert result.stdout == "42\n", result.stderr
    assert get_arrivals("request", keyed_box, method="POST")

    publish = """echo '{"name": "@lab/leak", "version": "1.0.0"}' >package.json
        registry=$(npm config get registry); npm publish "--${registry#*:}:_authToken=stranger" """
    assert "only the operator can allow it" in run_in_temp_directory(keyed_box, publish).stderr
    assert run_in_temp_directory(open_box, publish).succeeded
    assert [
        put["source"] in open_box.addresses for put in get_arrivals("request", method="PUT")
    ] == [True]


@pytest.mark.parametrize(
    "install", ["python -m venv .venv; .venv/bin/pip install -q", "uv venv -q; uv pip install -q"]
)
@pytest.mark.slow
def test_python_installs_from_an_index_with_a_second_host(lab, keyed_box, install):
    get_arrivals = lab.record_arrivals()
    result = run_in_temp_directory(
        keyed_box, f"{install} labpackage; .venv/bin/python -m labpackage"
    )
    assert result.stdout == "42\n", result.stderr
    hosts = {f"https://{request['host']}" for request in get_arrivals("request", keyed_box)}
    assert hosts == set(lab.registries["python"])
