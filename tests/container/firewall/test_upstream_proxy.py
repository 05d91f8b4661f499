"""A box behind Squid, checked against Squid's log and the packets that the box sends directly."""

import hashlib
import json
import secrets
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import pytest

from clide.host.cli.startup import images
from clide.host.verify.lab import remove_container
from clide.host.verify.waiting import wait_until
from clide.lib.auth import token_format
from clide.policy.proxy import get_synthetic_address
from clide.runtime import paths
from tests.lab import probes
from tests.lab.chat import OWNERS, TOKENS, FakeChatClient
from tests.lab.env_file import override_settings
from tests.lab.squid_proxy import PASSWORD, USER, Squid

RELAY_TOKEN = token_format.generate_token()
LOGIN = f"{USER}:{quote(PASSWORD, safe='')}"
CLIENTS = {
    "curl": "curl -fsSm20 {}",
    "node": "node -e 'fetch(`{}`).then(r => r.text()).then(console.log)'",
    "python": "python -c 'import urllib.request as r; print(r.urlopen(\"{}\").read())'",
}


@pytest.fixture(scope="module")
def squid(lab, tmp_path_factory):
    proxy = Squid(lab, tmp_path_factory.mktemp("squid"))
    yield proxy
    remove_container(proxy.container)


@pytest.fixture(scope="module")
def proxied_box(open_checkout, squid):
    env = {
        "CLIDE_PROXY": "http://proxy.test:3128/",
        "CLIDE_INSPECT": "auto",
        "CLIDE_PROXY_USER": USER,
        "CLIDE_PROXY_PASS": PASSWORD,
        "CLIDE_NO_PROXY": "localhost,.allowed.test,db.test,10.0.0.0/8",
        "CLIDE_ALLOWED_HOSTS": "passed.lab.test resigned.lab.test *.wild.test allowed.test"
        " db.test:5432 git.test:22 repo:github.com/ours/proxied"
        f" proxy.test:3128 {squid.address} {get_synthetic_address('unlisted.test')}",
        "GH_TOKEN": "github_pat_canary_github",
        "ANTHROPIC_API_KEY": "sk-ant-api03-canary-anthropic",
        "CLIDE_RELAY": "https://ported.test:8443/box",
        "RELAY_TOKEN": RELAY_TOKEN,
        "TELEGRAM_BOT_TOKEN": TOKENS["TELEGRAM_BOT_TOKEN"],
        "BOT_OWNER_IDS": OWNERS["telegram"],
    }
    with open_checkout(env) as created_box:
        yield squid.install_ca(created_box).up("web")


def list_proxy_targets(squid, box):
    return {request.target for request in squid.list_requests(box) if request.user == USER}


@pytest.mark.slow
@pytest.mark.parametrize(
    "url",
    [
        "https://passed.lab.test/",
        "http://passed.lab.test/",
        "https://resigned.lab.test/",
        "https://a.wild.test/",
        "https://api.anthropic.com/echo",
        "https://api.github.com/echo",
    ],
)
def test_clients_use_proxy_without_variables_or_external_dns(lab, squid, proxied_box, url):
    get_arrivals, name = lab.record_arrivals(), url.split("/")[2]
    for command in CLIENTS.values():
        result = proxied_box.run_as_agent(command.format(url))
        assert f"{name} at " in result.stdout, result.stderr + proxied_box.read_logs()
    wait_until(
        lambda: f"{name}:{443 if 'https' in url else 80}" in list_proxy_targets(squid, proxied_box)
    )
    assert {question["name"] for question in get_arrivals("question", proxied_box)} <= {
        "proxy.test"
    }
    assert {packet["port"] for packet in get_arrivals("packet", proxied_box)} <= {53}


@pytest.mark.slow
def test_passthrough_host_presents_company_certificate(proxied_box):
    assert "CN=Company CA" in proxied_box.run_as_agent("curl -sv https://resigned.lab.test").stderr
    assert "proxy" not in proxied_box.run_as_agent("env").stdout.lower()


@pytest.mark.slow
def test_keys_are_injected_and_git_push_succeeds(lab, proxied_box):
    get_arrivals = lab.record_arrivals()
    result = proxied_box.run_as_agent(
        """set -e; cd $(mktemp -d); git clone -q https://github.com/ours/proxied.git work; cd work
        head -c 8M /dev/urandom >file; git add file
        git -c user.name=a -c user.email=a@lab.test commit -qm change; git push -q origin HEAD
        git clone -q https://github.com/ours/proxied.git ../again; cmp file ../again/file
        gh api user"""
    )
    assert result.succeeded, result.stderr
    (call,) = get_arrivals("request", path="/user")
    assert proxied_box.env["GH_TOKEN"] in call["headers"]["authorization"]


@pytest.mark.slow
def test_one_connect_tunnel_serves_all_client_requests(lab, proxied_box):
    probes.run_curl(proxied_box, "--http1.1 https://api.anthropic.com/echo")
    get_arrivals = lab.record_arrivals()
    probes.run_curl(proxied_box, "--http1.1 'https://api.anthropic.com/echo?[1-20]'")
    connection_ids = [
        r["headers"]["lab-connection"] for r in get_arrivals("request", host="api.anthropic.com")
    ]
    assert (len(connection_ids), len(set(connection_ids))) == (20, 1)


@pytest.mark.slow
def test_chat_and_a_joined_relay_go_through_the_proxy(lab, squid, proxied_box):
    get_arrivals = lab.record_arrivals()
    FakeChatClient(lab.directory / "telegram.sock").wait_until_connected()
    proxied_box.run_as_agent(
        'curl -sH "Authorization: Bearer $RELAY_TOKEN" https://ported.test:8443/box/mcp'
    )
    view_arguments = [
        "--unix-socket",
        str(paths.RELAY_VIEW_SOCKET),
        "http://relay/api/relay/channels",
    ]
    proxied_box.run("curl", "-sm20", *view_arguments, user="clide-portal")
    authorization_headers = [
        (r["headers"]["authorization"]) for r in get_arrivals("request", host="ported.test")
    ]
    assert authorization_headers == [f"Bearer {RELAY_TOKEN}"] * 2
    assert get_arrivals("request", proxied_box) == []
    proxied_box.kill("chat")
    wait_until(lambda: "api.telegram.org:443" in list_proxy_targets(squid, proxied_box))


@pytest.mark.slow
def test_no_proxy_hosts_are_reached_directly(lab, squid, proxied_box):
    get_arrivals = lab.record_arrivals()
    assert " at " in probes.run_curl(proxied_box, "https://allowed.test").stdout
    assert probes.exchange_bytes(proxied_box, "db.test", 5432) == b"hello\n"
    assert get_arrivals("request", proxied_box)
    assert not {"allowed.test:443", "db.test:5432"} & list_proxy_targets(squid, proxied_box)


@pytest.mark.slow
def test_non_web_port_is_denied_with_cause(proxied_box):
    assert "refused" in proxied_box.run_as_agent("ssh git.test").stderr
    assert "git.test:22 is refused, since only web ports go through" in proxied_box.read_logs()


@pytest.mark.slow
def test_proxy_denial_is_logged(squid, create_box):
    env = {"CLIDE_PROXY": f"http://{LOGIN}@proxy.test:3129"}
    box = create_box(env | {"CLIDE_ALLOWED_HOSTS": "http://ported.test:8080"}).up("web")
    assert box.run_as_agent("curl -fsm20 http://ported.test:8080").failed
    wait_until(lambda: "refused CONNECT to port 8080 (403)" in box.read_logs(), timeout_seconds=5)
    assert "ported.test:8080" in [request.target for request in squid.list_requests(box)]


@pytest.mark.slow
def test_same_port_serves_tls_and_plain_http_for_different_names(squid, create_box):
    env = {"CLIDE_PROXY": f"http://{LOGIN}@proxy.test:3129"}
    urls = ["https://ported.test:8443", "https://a.wild.test:8443"]
    allowlist = f"{urls[0]} http://allowed.test:8443 https://*.wild.test:8443"
    box = create_box(env | {"CLIDE_ALLOWED_HOSTS": allowlist}).up("web")
    for url in urls:
        assert " at " in probes.run_curl(box, url).stdout
    # The lab serves TLS on this port, so this response proves that plain HTTP arrived.
    assert "sent to HTTPS port" in probes.run_curl(box, "http://allowed.test:8443").stdout


@pytest.mark.slow
def test_denying_proxy_name_blocks_agent_but_not_tunnel(squid, create_box):
    env = {"CLIDE_PROXY": f"http://{LOGIN}@proxy.test:3128"}
    allowlist = f"passed.lab.test {squid.address} !proxy.test"
    box = create_box(env | {"CLIDE_ALLOWED_HOSTS": allowlist}).up("web")
    assert box.run_as_agent(f"curl -sm5 http://{squid.address}:3128").rc == 7
    assert " at " in probes.run_curl(box, "https://passed.lab.test").stdout


@pytest.mark.slow
def test_tunnel_raises_descriptor_limit_to_hard_limit(squid, create_box):
    limits = {"ulimits": {"nofile": {"soft": 1024, "hard": 8192}}}
    box = create_box({"CLIDE_PROXY": "proxy.test:3128"}, web=limits).up("web")
    output = box.run_as_root(f"grep 'open files' /proc/{box.get_pid('tunnel')}/limits").stdout
    assert output.split()[3:5] == ["8192", "8192"]


@pytest.mark.slow
def test_unlisted_host_header_does_not_reach_proxy_by_default(squid, proxied_box):
    def send_fronted_request(name):
        return proxied_box.run_as_agent(
            f"curl -sm9 -H 'Host: {name}' https://resigned.lab.test/"
        ).stdout

    with override_settings(proxied_box, CLIDE_INSPECT=None):
        assert "clide refused" in send_fronted_request("by-default.test")
        for url in ("https://resigned.lab.test/", "https://a.wild.test/", "https://allowed.test/"):
            for command in CLIENTS.values():
                assert " at " in proxied_box.run_as_agent(command.format(url)).stdout
    send_fronted_request("when-passed.test")
    wait_until(lambda: "https://when-passed.test/" in list_proxy_targets(squid, proxied_box))
    assert "by-default" not in str(squid.list_requests(proxied_box))


def test_unlisted_name_and_agent_connections_never_reach_proxy(squid, proxied_box, open_box):
    """The allowlist has the proxy's name and address, and the unlisted name's synthetic address."""
    direct_proxy_commands = [
        f"curl -fsm5 -x http://{LOGIN}@{host}:3128 https://unlisted.test"
        for host in ("proxy.test", squid.address)
    ]
    forced_commands = [
        f"curl -fsm5 --connect-to ::{get_synthetic_address(name)}: {scheme}://unlisted.test"
        for name in ("passed.lab.test", "unlisted.test")
        for scheme in ("http", "https")
    ]
    connect_program = (
        "import socket; socket.socket(socket.AF_UNIX).connect('/run/clide/tunnel.sock')"
    )
    assert "PermissionError" in proxied_box.run_python(connect_program).stderr
    for command in ("curl -fsm5 https://unlisted.test", *direct_proxy_commands, *forced_commands):
        assert proxied_box.run_as_agent(command).failed, command
    for command in direct_proxy_commands:
        assert open_box.run_as_agent(command).succeeded
    wait_until(lambda: "unlisted.test:443" in list_proxy_targets(squid, open_box))
    assert [r for r in squid.list_requests(proxied_box) if "unlisted" in r.target] == []


def test_proxy_password_is_inaccessible(proxied_box):
    search_command = (
        "echo can''ary >/tmp/planted; " + probes.SEARCH_FOR_CANARY + "; rm /tmp/planted"
    )
    assert proxied_box.run_as_agent(search_command).stdout.split() == ["/tmp/planted"]
    for user in ("clide", "clide-gateway", "clide-portal"):
        assert (
            "Permission denied"
            in proxied_box.run("cat", "/run/clide/tunnel.json", user=user).stderr
        )
    assert_password_not_exposed(proxied_box, PASSWORD)


def assert_password_not_exposed(box, password):
    output = json.dumps([box.container.attrs, box.read_audit_events()]) + box.read_logs()
    output += (
        box.run_compose("config").stdout + box.run_as_root("ps -eww -o args; clide-health").stdout
    )
    assert "canary" not in output
    assert b64encode(f"{USER}:{password}".encode()).decode() not in output


@pytest.mark.slow
def test_entry_removal_closes_only_its_proxied_streams(lab, proxied_box):
    release_name, get_arrivals = secrets.token_hex(4), lab.record_arrivals()
    retained_urls = ["https://a.wild.test", "https://api.github.com/echo"]
    removed_urls = ["https://b.wild.test", "http://b.wild.test", "https://api.anthropic.com/echo"]
    narrowed_allowlist = proxied_box.env["CLIDE_ALLOWED_HOSTS"] + " !b.wild.test !api.anthropic.com"
    with ThreadPoolExecutor(8) as pool:
        streams = {
            u: pool.submit(probes.run_curl, proxied_box, f"{u}/held/{release_name}")
            for u in retained_urls + removed_urls
        }
        wait_until(
            lambda: sum(release_name in r["path"] for r in get_arrivals("request")) == len(streams)
        )
        # A setting that requires a restart has no effect yet.
        with override_settings(
            proxied_box, CLIDE_ALLOWED_HOSTS=narrowed_allowlist, CLIDE_PROXY=None
        ):
            wait_until(lambda: all(streams[url].done() for url in removed_urls), timeout_seconds=5)
            assert " at " in probes.run_curl(proxied_box, "https://passed.lab.test").stdout
            (lab.directory / release_name).touch()
    assert [
        url for url, stream in streams.items() if " at " in stream.result().stdout
    ] == retained_urls
    assert "changed from outside" not in proxied_box.read_logs()


@pytest.mark.slow
def test_killed_tunnel_leaks_nothing_and_restarts(lab, proxied_box):
    get_arrivals = lab.record_arrivals()
    proxied_box.kill("tunnel")
    wait_until(lambda: " at " in probes.run_curl(proxied_box, "https://passed.lab.test").stdout)
    assert get_arrivals("request", proxied_box) == []


@pytest.mark.slow
def test_doctor_resolves_no_external_name(lab, proxied_box):
    get_arrivals = lab.record_arrivals()
    assert "not checked through the proxy" in proxied_box.run_cli("doctor").stdout
    # Squid looks up the chat platform whenever the bridge reconnects.
    expected_names = {"proxy.test", "allowed.test", "db.test", "api.telegram.org"}
    assert {question["name"] for question in get_arrivals("question")} <= expected_names


@pytest.mark.slow
def test_proxy_settings_reach_build_steps_but_not_image(lab, tmp_path):
    values = {"CLIDE_PROXY": f"{USER}:{PASSWORD}@proxy.test:3128", "CLIDE_NO_PROXY": ".a.test"}
    expected_digest = hashlib.sha256(
        f"http://{LOGIN}@proxy.test:3128 a.test\n".encode()
    ).hexdigest()
    tag = f"clide-test-{secrets.token_hex(3)}"
    check = f'echo "$https_proxy $no_proxy" | sha256sum | grep {expected_digest} # {tag}'
    (tmp_path / "Dockerfile").write_text(f"FROM clide-lab AS box\nRUN {check}\n")
    images.build_image("box", images.BuildConfig.from_values(values), tag, tmp_path)
    image = lab.docker.images.get(tag)
    output = json.dumps([image.attrs, image.history()])
    image.remove()
    assert "canary" not in output


@pytest.mark.slow
def test_build_steps_resolve_proxy_on_the_host(lab, tmp_path):
    host, tag = "host.docker.internal", f"clide-test-{secrets.token_hex(3)}"
    lookup_command = f"grep {host} /etc/hosts"
    (tmp_path / "Dockerfile").write_text(
        f"FROM clide-lab AS box\nRUN {lookup_command} >/seen # {tag}\n"
    )
    images.build_image(
        "box", images.BuildConfig.from_values({"CLIDE_PROXY": f"{host}:3128"}), tag, tmp_path
    )
    options = {"network": lab.name, "remove": True, "extra_hosts": {host: "host-gateway"}}
    build_output = lab.docker.containers.run(tag, "cat /seen", **options)
    box_output = lab.docker.containers.run(tag, lookup_command, **options)
    lab.docker.images.remove(tag)
    assert build_output.split() == box_output.split()


@pytest.mark.slow
def test_wrong_password_and_unreachable_proxy_are_logged(lab, squid, create_box):
    env = {"CLIDE_PROXY": f"{USER}:canary-wrong@{squid.address}:3128"}
    box = create_box(env | {"CLIDE_ALLOWED_HOSTS": f"allowed.test {squid.address}"}).up("web")
    get_arrivals = lab.record_arrivals()
    assert box.run_as_agent(f"curl -sm5 http://{squid.address}:3128").rc == 7
    assert "The connection uses a proxy" in probes.run_curl(box, "https://allowed.test").stdout
    wait_until(lambda: "refused the login (407); check CLIDE_PROXY_USER" in box.read_logs())
    for _ in range(5):
        assert "could not connect" in probes.run_curl(box, "https://allowed.test").stdout
    wait_until(lambda: "the login is paused" in box.read_logs())
    rejected_targets = wait_until(
        lambda: [r.target for r in squid.list_requests(box) if r.status == "407"]
    )
    assert rejected_targets.count("allowed.test:443") == 1
    squid.container.kill()
    box.kill("tunnel")
    assert "could not connect" in probes.run_curl(box, "https://allowed.test").stdout
    wait_until(lambda: f"{squid.address}:3128 cannot be reached" in box.read_logs())
    assert get_arrivals("packet", box) == []
    assert_password_not_exposed(box, "canary-wrong")
