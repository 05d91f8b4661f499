"""Fixtures for the lab and its boxes. Tests share a box unless they break or restart it."""

import os
import signal
import sys
from contextlib import ExitStack, contextmanager

import pytest
from hypothesis import settings

from clide.host.verify.box import ENVIRONMENT
from tests import isolation
from tests.lab import probes
from tests.lab.box import Box
from tests.lab.network import Lab

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
# A shell's background job ignores SIGINT, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.addaudithook(isolation.reject_user_files)


@pytest.fixture(scope="session", autouse=True)
def _isolated_environment(tmp_path_factory):
    directory = tmp_path_factory.mktemp("xdg")
    with pytest.MonkeyPatch.context() as monkeypatch:
        for environment in (os.environ, ENVIRONMENT):
            isolation.isolate_environment(monkeypatch, environment, directory)
        yield


@pytest.fixture(scope="session")
def lab(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("lab")) as running_lab:
        yield running_lab


@pytest.fixture(scope="session")
def open_checkout(lab, tmp_path_factory):
    """Return a context manager that creates an unstarted Box and removes it on exit."""

    @contextmanager
    def open_box_checkout(env=None, web=None):
        box = Box(lab, tmp_path_factory.mktemp("box"), env, web)
        try:
            yield box
        finally:
            box.remove_stack()

    return open_box_checkout


@pytest.fixture
def create_box(open_checkout):
    with ExitStack() as stack:
        yield lambda env=None, web=None: stack.enter_context(open_checkout(env, web))


@pytest.fixture
def start_box(create_box):
    return lambda env=None: create_box(env).up()


@pytest.fixture(scope="session")
def allowlist(lab):
    """An allowlist with every entry syntax, a duplicate and a name that does not resolve."""
    return f"""
        allowed.test, ALLOWED.test., https://bücher.test/, *.wild.test, *.lab.test, dead.test
        db.test:5432 git.test:22 stats.test:8125/udp https://ported.test:8443 http://ported.test:8080
        {lab.get_ipv4("listed")}:5432 [{lab.get_ipv6("listed")}]:5432 {lab.get_ipv4("listed")}:443
        {lab.get_ipv4("removed")}/32 {lab.get_ipv4("ranged")} {lab.get_ipv6("ranged")}
        !{lab.get_ipv4("removed")} !secret.wild.test !codeload.github.com exact.test
        passthrough:passthrough.lab.test
    """


@pytest.fixture(scope="session")
def box(open_checkout, allowlist):
    env = {
        "CLIDE_ALLOWED_HOSTS": allowlist,
        "ANTHROPIC_API_KEY": "sk-ant-api03-canary-anthropic",
        "GH_TOKEN": "github_pat_canary_github",
        "GIT_AUTHOR_NAME": "Test Author",
        "CLIDE_PASS_ENV": "PASSED",
        "PASSED": "a $value # with 2 marks",
        "NOT_PASSED": "canary-not-passed",
    }
    with open_checkout(env) as new_checkout:
        yield new_checkout.up()


@pytest.fixture
def passthrough_address(lab, box):
    """An address on which `box` evaluates the ClientHello before it terminates any TLS."""
    lab.set_dns_record("passthrough.lab.test", lab.get_ipv4("moved"))
    (address,) = probes.resolve_name(box, "passthrough.lab.test")
    return address


@pytest.fixture(scope="session")
def open_box(open_checkout):
    """The control box, without a firewall: traffic that `box` blocks does arrive from here."""
    with open_checkout({"CLIDE_FIREWALL": "0"}) as new_checkout:
        yield new_checkout.up("web")


@pytest.fixture(scope="session")
def https_box(open_checkout):
    env = {"CADDY_HOSTNAME": "127.0.0.1", "CADDY_TLS": "internal", "TTYD_BASE_PATH": "/tools/box"}
    with open_checkout(env | {"CLIDE_RELAY_SERVE": "true"}) as new_checkout:
        yield new_checkout.up()
