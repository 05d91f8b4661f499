"""The request inspector service: its isolation, and its behaviour on failure."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from clide.host.verify.waiting import wait_until
from tests.container.conftest import KEYS
from tests.lab import probes

URL = "https://api.anthropic.com/echo"
CURL = 'curl -s -m 60 -H "x-api-key: $ANTHROPIC_API_KEY" -H content-type:application/json'
PRINT_STATUS = "-w '%{stderr}%{http_code}'"
FORBIDDEN_BODY = json.dumps({"mcp_servers": [{"url": "https://unlisted.test/"}]})
_SEARCH_MEMORY = """
import re
with open("/proc/{pid}/maps") as maps, open("/proc/{pid}/mem", "rb", 0) as memory:
    for start, end in re.findall(r"^(\\w+)-(\\w+) rw", maps.read(), re.MULTILINE):
        memory.seek(int(start, 16))
        for key in re.findall(rb"sk-ant-api03-\\w+", memory.read(int(end, 16) - int(start, 16))):
            print(key.decode())
"""


def write_body(box, byte_count):
    box.run_python(
        f"open('/tmp/body', 'w').write('{{\"system\": \"' + 'x' * {byte_count} + '\"}}')"
    )


def post_body(box, path, options=""):
    return box.run_as_agent(f"{CURL} {PRINT_STATUS} --data-binary @/tmp/body {options} {URL}{path}")


@pytest.mark.parametrize(
    "options", ["--http1.1", "--http2", "--http1.1 -H Transfer-Encoding:chunked"]
)
def test_large_body_arrives_intact(keyed_box, options):
    write_body(keyed_box, 3_000_000)
    expected_digest = keyed_box.run_as_agent("sha256sum /tmp/body").stdout.split()[0]
    assert post_body(keyed_box, "/digest", options).stdout == expected_digest


@pytest.mark.parametrize("options", ["--http1.1 -H Expect:", "--http2"])
def test_early_response_reaches_the_client(keyed_box, options):
    write_body(keyed_box, 3_000_000)
    result = post_body(keyed_box, "/early?[1-5]", options)
    assert result.stderr == "429" * 5, result.stdout


@pytest.mark.parametrize(
    "options", ["--http1.1 -H Expect:", "--http2", "--http1.1 -H Transfer-Encoding:chunked"]
)
def test_oversized_body_is_rejected_with_the_limit(lab, keyed_box, options):
    write_body(keyed_box, 65 * 2**20)
    get_arrivals = lab.record_arrivals()
    result = post_body(keyed_box, "/digest", options)
    keyed_box.run_as_agent("rm /tmp/body")
    assert "send at most 64 MiB" in result.stdout
    assert get_arrivals("request", keyed_box) == []


def test_client_cannot_select_or_skip_the_handler(lab, keyed_box):
    get_arrivals = lab.record_arrivals()
    headers = "-H 'clide-inspector: git_lfs' -H 'Connection: clide-inspector'"
    result = keyed_box.run_as_agent(
        f"{CURL} --http1.1 {headers} -d '{FORBIDDEN_BODY}' {URL}/digest"
    )
    assert "mcp_servers[0].url" in result.stdout
    assert get_arrivals("request", keyed_box) == []


def test_agent_cannot_open_the_inspectors_sockets(keyed_box):
    for name in ("inspector", "inspected"):
        program = f"import socket; socket.socket(socket.AF_UNIX).connect('/run/clide/{name}.sock')"
        assert "PermissionError" in keyed_box.run_python(program).stderr


def test_inspector_has_no_network_and_no_real_key(lab, keyed_box):
    write_body(keyed_box, 1)
    get_arrivals = lab.record_arrivals()
    post_body(keyed_box, "/digest")
    (request,) = get_arrivals("request", keyed_box)
    assert request["headers"]["x-api-key"] == KEYS["ANTHROPIC_API_KEY"]
    assert "clide-inspector" not in request["headers"]

    connect = f"import socket; socket.create_connection(('{lab.get_ipv4('vendors')}', 443), 2)"
    assert keyed_box.run_python(connect).succeeded
    assert "refused" in keyed_box.run("python3", "-c", connect, user="410:410").stderr
    search = _SEARCH_MEMORY.format(pid=keyed_box.get_pid("inspector"))
    result = keyed_box.run("python3", "-c", search, user="410:410")
    assert set(result.stdout.split()) == {"sk-ant-api03-clide"}, result.stderr


def test_stopped_inspector_fails_closed(lab, keyed_box):
    write_body(keyed_box, 1)
    keyed_box.run_supervisorctl("stop", "inspector")
    try:
        get_arrivals = lab.record_arrivals()
        assert post_body(keyed_box, "/digest", "-m 1").failed
        assert get_arrivals("request", keyed_box) == []
        assert probes.run_curl(keyed_box, "--fail https://allowed.test").succeeded
    finally:
        keyed_box.run_supervisorctl("start", "inspector")
    assert post_body(keyed_box, "/digest").stderr == "200"


@pytest.mark.slow
@pytest.mark.parametrize("signal", ["KILL", "STOP"])
def test_killed_or_hung_inspector_is_restarted(keyed_box, signal):
    write_body(keyed_box, 1)
    pid = keyed_box.kill("inspector", signal)
    wait_until(lambda: keyed_box.get_pid("inspector") not in (0, pid), timeout_seconds=60)
    assert post_body(keyed_box, "/digest").stderr == "200"
    keyed_box.wait_until_healthy()


@pytest.mark.slow
def test_stream_survives_reload_and_closes_when_host_is_removed(lab, create_box):
    rule = "POST:api.anthropic.com/echo/*"
    box = create_box(KEYS | {"CLIDE_ALLOWED_HOSTS": rule}).up("web")
    write_body(box, 1)
    for entry, is_complete in (("allowed.test", True), ("!api.anthropic.com", False)):
        release_file, get_arrivals = lab.directory / f"release-{is_complete}", lab.record_arrivals()
        with ThreadPoolExecutor() as pool:
            stream = pool.submit(post_body, box, f"/held/{release_file.name}")
            wait_until(lambda: get_arrivals("request", box))  # noqa: B023 - called in this iteration
            box.write_env(CLIDE_ALLOWED_HOSTS=f"{rule} {entry}")
            assert box.run("clide-control", "sync").succeeded
            release_file.touch()
        assert stream.result().stdout.startswith("started\n")
        assert ("api.anthropic.com at" in stream.result().stdout) == is_complete
