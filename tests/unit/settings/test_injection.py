"""No setting can add a line, or end a token, in a file that is rendered from it."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clide.settings.model import Settings
from clide.util.errors import ClideError
from entrypoint.common.listeners import Feature
from entrypoint.provision.supervisor_config import render_supervisor_config
from firewall.gateway import files
from firewall.gateway.config import render_gateway_config
from firewall.netfilter.rules import AddressFamily, render_rules

MARKER = "zqz"
SAMPLES = [
    ("CADDY_HOSTNAME", "box.example.com"),
    ("CADDY_TLS", "me@example.com"),
    ("CADDY_ACME_DIRECTORY", "https://ca.example.com:9000/acme/directory"),
    ("CLIDE_ALLOWED_HOSTS", "https://a.example.com:8443"),
    ("CLIDE_ALLOWED_HOSTS", "10.8.0.0/24"),
    ("CLIDE_ALLOWED_HOSTS", "GET:a.example.com/v1/*"),
    ("CLIDE_BROKERED_KEYS", "SHOP_KEY@shop.example.com/Shop-App"),
    ("CLIDE_PRIVATE_REGISTRIES", "SHOP_KEY@https://user@shop.example.com/npm"),
    ("CLIDE_GITHUB_REPOS", "ours/repo"),
    ("GITLAB_HOST", "git.example.com"),
    ("GH_TOKEN", "github_pat_0123456789"),
]
DELIMITERS = [*"\n\r\v\f\x85\u2028\0\t \"'`#{}$;", "%[", "%(", "${", "\\\n"]


def render_files(values):
    parsed_settings = Settings.from_values(
        {"SHOP_KEY": "0123456789", "GITLAB_TOKEN": "glpat-01234"} | values
    )
    policy, descriptors = parsed_settings.build_policy({}), {"audit-write": 3, "gateway-probe": 4}
    keys = {name: key.get_secret_value() for name, key in parsed_settings.real_keys.items()}
    family = AddressFamily(4, "nft", routed=True, logs=True)
    return render_gateway_config(policy, parsed_settings.list_accounts(), keys, descriptors) | {
        "rules": render_rules(family, policy, nameservers=[], serves_tcp=False),
        "supervisor": render_supervisor_config(descriptors, {Feature.FIREWALL}),
        # Caddy substitutes these into its file before it parses it.
        "Caddyfile": f"{parsed_settings.caddy_hostname}\ntls {parsed_settings.caddy_tls}",
        "Caddyfile issuer": f"ca {parsed_settings.caddy_acme_directory}",
    }


@pytest.mark.parametrize(("name", "sample"), SAMPLES)
def test_each_sample_reaches_a_file(name, sample):
    assert render_files({name: sample}) != render_files({})


@settings(max_examples=600)
@given(st.sampled_from(SAMPLES), st.sampled_from(DELIMITERS), st.floats(0, 1))
def test_setting_with_delimiter_is_rejected_or_stays_one_token(setting, text, position):
    name, sample = setting
    index = round(position * len(sample))
    try:
        rendered_files = render_files(
            {name: f"{sample[:index]}{MARKER}{text}{MARKER}{sample[index:]}"}
        )
    except ClideError as error:
        assert str(error).isprintable()  # noqa: PT017
        return
    for file, content in rendered_files.items():
        # A key is data in a table of its own, where only a line's end or a space ends it.
        is_key = name == "GH_TOKEN" and file in (files.KEYS, files.KEY_ENCODINGS)
        separator = r"\s" if is_key else re.escape(text)
        assert not re.search(f"{MARKER}{separator}{MARKER}", content), file
