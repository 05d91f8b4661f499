import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clide.lib.portal_config import Login, PortalConfig
from clide.util.config_json import decode_config, encode_config
from tests.paths import PROJECT


@given(st.text(), st.text())
def test_login_accepts_only_exact_credentials(user: str, password: str) -> None:
    login = Login.from_password(user, password)
    assert login.verify_password(user, password)
    assert not login.verify_password(user, password + "x")
    assert not login.verify_password(user + "x", password)


def test_password_is_unicode_normalized() -> None:
    assert Login.from_password("ann", "caf\u00e9").verify_password("ann", "cafe\u0301")


def test_config_stores_only_salted_password_digest() -> None:
    login = Login.from_password("ann", "correct horse")
    assert "horse" not in encode_config(
        PortalConfig(login, "", (), "/s", 1000, "", "", "", "", 1, "")
    )
    assert login.digest != Login.from_password("ann", "correct horse").digest


@pytest.mark.parametrize("login", [None, Login("ann", "salt", "digest")])
def test_config_round_trips_through_json(login: Login | None) -> None:
    config = PortalConfig(
        login,
        "/a/b",
        ("box.example",),
        "/run/ttyd.sock",
        1000,
        "",
        "",
        "",
        "",
        1,
        "",
        ("::1/128",),
        ("https://a.example",),
    )
    assert decode_config(encode_config(config), PortalConfig) == config


def test_config_of_another_version_is_rejected() -> None:
    with pytest.raises(ValueError, match="version 2"):
        decode_config('{"version": 2}', PortalConfig)


def test_config_imports_without_any_third_party_package() -> None:
    command = [sys.executable, "-S", "-c", "import clide.lib.portal_config"]
    assert subprocess.run(command, cwd=PROJECT, check=False).returncode == 0
