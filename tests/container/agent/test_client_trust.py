"""Real clients that were not on PATH at boot trust the box's CA and CLIDE_EXTRA_CA."""

import re
import secrets
import shlex

import pytest

from tests.lab.tls_clients import CLIENTS, MOUNT_POINT, install_clients

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]
HOSTS = {
    "certificate issued at boot": "inspected.test",
    # Two labels below the wildcard, and longer than a common name may be.
    "generated certificate": f"{'a' * 60}.deep.wild.test",
    "CLIDE_EXTRA_CA": "ported.test",
}
CERTIFICATE_ERROR = re.compile(r"cert|PKIX|UnknownIssuer", re.IGNORECASE)


@pytest.fixture(scope="module")
def service_overrides(request):
    directory = install_clients(request.config.cache.mkdir("tls-clients"))
    return {"volumes": [f"{directory}:{MOUNT_POINT}:ro"]}


@pytest.fixture(scope="module")
def box(lab, open_checkout, service_overrides):
    lab.set_dns_record(HOSTS["generated certificate"], lab.get_ipv4("shared"))
    allowlist = "allowed.test *:inspected.test/* *.wild.test passthrough:ported.test"
    with open_checkout({"CLIDE_ALLOWED_HOSTS": allowlist}, service_overrides) as box:
        yield box.up("web")


@pytest.fixture(scope="module")
def control_box(open_checkout, service_overrides):
    """Adds no CA, so the lab's certificate is as unknown as the box's would be."""
    with open_checkout({"CLIDE_FIREWALL": "0", "CLIDE_EXTRA_CA": None}, service_overrides) as box:
        yield box.up("web")


def run_client(lab, box, client, host):
    """Return the number of the client's requests that arrived, and its output."""
    get_arrivals, path = lab.record_arrivals(), f"/{secrets.token_hex(4)}"
    script = shlex.quote(CLIENTS[client])
    result = box.run_as_agent(f"cd $(mktemp -d); HOST={host} URL_PATH={path} bash -c {script}")
    requests = [entry for entry in get_arrivals("request", box) if entry["path"].startswith(path)]
    return len(requests), result.stdout + result.stderr


@pytest.mark.parametrize("host", HOSTS.values(), ids=HOSTS)
@pytest.mark.parametrize("client", CLIENTS)
def test_client_needs_no_setup(lab, box, client, host):
    request_count, output = run_client(lab, box, client, host)
    assert request_count > 0, output


@pytest.mark.parametrize("client", CLIENTS)
def test_client_fails_without_the_trust_setup(lab, control_box, client):
    get_arrivals = lab.record_arrivals()
    request_count, output = run_client(lab, control_box, client, "allowed.test")
    assert request_count == 0
    assert get_arrivals("packet", control_box, port=443), output
    # Firefox prints nothing, and waits on its error page until the timeout.
    assert client == "firefox" or CERTIFICATE_ERROR.search(output), output


def test_boot_registers_in_an_existing_nss_database_and_does_not_block_on_a_fifo(lab, box):
    def restart_box():
        box.run_compose("restart", "web")
        box.wait_until_healthy()

    assert box.run_as_agent("rm -rf ~/.pki ~/.local/share/pki").succeeded
    assert run_client(lab, box, "chromium-headless-shell", "allowed.test")[0] == 0
    restart_box()
    assert run_client(lab, box, "chromium-headless-shell", "allowed.test")[0] > 0
    assert box.run_as_agent(
        "mkdir -p ~/.pki/nssdb; cd $_; rm -f pkcs11.txt; mkfifo pkcs11.txt"
    ).succeeded
    restart_box()
    assert "~/.pki/nssdb cannot be written" in box.read_logs()
