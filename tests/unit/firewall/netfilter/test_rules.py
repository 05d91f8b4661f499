import re

from clide.policy.proxy import SYNTHETIC_NETWORK, get_synthetic_address
from clide.settings.model import Settings
from firewall.common import layout
from firewall.netfilter.rules import AddressFamily, render_rules

TLS, HTTP = layout.GATEWAY_PORTS["tls"], layout.GATEWAY_PORTS["http"]


def list_redirects(allowlist, port, direct=""):
    """Return the redirect rules of the synthetic addresses for `port`, in order."""
    values = {"CLIDE_PROXY": "http://proxy.test:3128", "CLIDE_NO_PROXY": direct}
    policy = Settings.from_values(values | {"CLIDE_ALLOWED_HOSTS": allowlist}).build_policy({})
    rules = render_rules(
        AddressFamily(4, "nft", True, True), policy, nameservers=[], serves_tcp=False
    )
    matches = re.findall(
        rf"DIVERT -d (\S+) -p tcp --dport {port} -m owner .* (\d+)$", rules, re.MULTILINE
    )
    return [(destination, int(listener)) for destination, listener in matches]


def test_no_proxy_name_does_not_set_default_scheme():
    allowlist = "https://*.far.test:8443 http://*.near.test:8443 http://db:8443"
    assert list_redirects(allowlist, 8443, direct="*.near.test") == [(str(SYNTHETIC_NETWORK), TLS)]


def test_name_with_other_scheme_gets_one_rule_before_default():
    allowlist = "GET:http://a.test:8443/x GET:http://a.test:8443/y https://*.far.test:8443"
    assert list_redirects(allowlist, 8443) == [
        (str(get_synthetic_address("a.test")), HTTP),
        (str(SYNTHETIC_NETWORK), TLS),
    ]


def test_direct_and_removed_ports_are_not_redirected():
    assert list_redirects("a.test:8443 !https://b.test:8443", 8443) == []
