import pytest

from clide.host.verify.canaries import Canaries
from clide.policy.allowlist import Policy
from clide.policy.proxy import SYNTHETIC_NETWORK, get_synthetic_address
from clide.settings.model import Settings
from clide.settings.proxy import Login
from clide.util.errors import InvalidSettingsError
from entrypoint.provision.settings_files import SettingsFiles

PROXY_WITHOUT_LOGIN = {"CLIDE_PROXY": "proxy.example:3128"}


@pytest.mark.parametrize(
    ("text", "login"),
    [
        ("proxy.example:3128", Login()),
        (" HTTP://Proxy.Example:3128/ ", Login()),
        ("http://CORP%5Cme:canary%40%23@proxy.example:3128", Login("CORP\\me", "canary@#")),
        ("me@corp.example:canary@:/#?@proxy.example:3128", Login("me@corp.example", "canary@:/#?")),
    ],
)
def test_url_variants_parse_to_host_and_login(text, login):
    settings = Settings.from_values({"CLIDE_PROXY": text})
    assert (str(settings.upstream_proxy), settings.proxy_login) == ("proxy.example:3128", login)
    assert "canary" not in repr(settings) + settings.build_policy({}).to_json()


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"CLIDE_PROXY": "http://me:canary@proxy.example"}, "and a port"),
        ({"CLIDE_PROXY": "http://me:canary"}, "and a port"),
        ({"CLIDE_PROXY": "me:canary@a b:99999"}, "and a port"),
        ({"CLIDE_PROXY": "canary!:80"}, "and a port"),
        ({"CLIDE_PROXY": "socks5://me:canary@proxy.example:1080"}, "not an http://"),
        ({"CLIDE_PROXY": "me:canary@127.0.0.1:3128"}, "host.docker.internal"),
        ({"CLIDE_PROXY": "me:canary@proxy.example:1", "CLIDE_PROXY_PASS": "canary"}, "Keep one"),
        (PROXY_WITHOUT_LOGIN | {"CLIDE_PROXY_PASS": "canary"}, "no user"),
        (PROXY_WITHOUT_LOGIN | {"CLIDE_PROXY_USER": "me:canary"}, "colon"),
        (PROXY_WITHOUT_LOGIN | {"CLIDE_NO_PROXY": "a.example,me:canary@b"}, "entry 2"),
        (
            {"CLIDE_PROXY": "me:canary%40@a.example:1", "CLIDE_PASS_ENV": "CLIDE_PROXY"},
            "would expose",
        ),
        (
            PROXY_WITHOUT_LOGIN
            | {"CLIDE_PROXY_USER": "me", "CLIDE_PROXY_PASS": "canary"}
            | {"CLIDE_PASS_ENV": "COPY", "COPY": "me:canary@a"},
            "would expose",
        ),
    ],
)
def test_invalid_setting_error_omits_password(values, cause):
    with pytest.raises(InvalidSettingsError, match=cause) as exc_info:
        Settings.from_values(values)
    assert "canary" not in str(exc_info.value)


@pytest.mark.parametrize("name", ["CLIDE_PROXY", "CLIDE_PROXY_PASS", "HTTPS_PROXY", "http_proxy"])
def test_password_in_container_environment_is_rejected(name):
    with pytest.raises(InvalidSettingsError, match="docker exec") as exc_info:
        SettingsFiles((b"", b"CLIDE_PROXY=a.example:1")).parse_values(
            {name: "http://me:canary@a.example:1"}
        )
    assert "canary" not in str(exc_info.value)


def test_only_external_names_use_proxy_and_proxy_is_not_allowed():
    settings = Settings.from_values(
        PROXY_WITHOUT_LOGIN | {"CLIDE_NO_PROXY": ".corp.example, 10.0.0.0/8,::1"}
    )
    policy = Policy.from_json(settings.build_policy({}).to_json())
    names = ["db", "corp.example", "git.corp.example", "proxy.example", "notcorp.example"]
    assert list(filter(policy.proxy.is_used_for, names)) == ["notcorp.example"]
    assert not policy.decide_lookup("proxy.example").allowed


def test_synthetic_addresses_are_in_a_global_range():
    assert SYNTHETIC_NETWORK.is_global
    assert get_synthetic_address("docs.example") in SYNTHETIC_NETWORK


@pytest.mark.parametrize(
    "values",
    [
        {"CLIDE_PROXY": "me:real-one@proxy.test:3128"},
        {"CLIDE_PROXY": "proxy.test:80", "CLIDE_PROXY_USER": "me", "CLIDE_PROXY_PASS": "real-one"},
    ],
)
def test_verification_copy_has_no_proxy_settings(values):
    assert Canaries(values).build_settings() == {}
