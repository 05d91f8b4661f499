from pathlib import Path

import pytest

from clide.host.cli.address import build_tunnel_command, build_url, format_login_instructions
from clide.settings.fields import parse_published_address
from clide.settings.model import Settings


@pytest.mark.parametrize(
    ("values", "published", "expected"),
    [
        ({}, "127.0.0.1:7681", "http://127.0.0.1:7681/"),
        ({}, "127.0.0.1:80", "http://127.0.0.1/"),
        ({}, "::1:7681", "http://[::1]:7681/"),
        ({"TTYD_BASE_PATH": "tools/box/"}, "127.0.0.1:9", "http://127.0.0.1:9/tools/box/"),
        ({"CADDY_HOSTNAME": "box.example.com"}, "0.0.0.0:443", "https://box.example.com/"),
        ({"CADDY_HOSTNAME": "box.example.com"}, "0.0.0.0:7681", "https://box.example.com:7681/"),
    ],
)
def test_build_url_uses_published_address(values, published, expected):
    assert build_url(Settings.from_values(values), parse_published_address(published)) == expected


@pytest.mark.parametrize(
    ("published", "connection", "expected"),
    [
        ("127.0.0.1:7681", "client 5 server 22", "ssh -N -L 7681:127.0.0.1:7681 me@server"),
        ("127.0.0.1:81", "client 5 server 2222", "ssh -N -L 81:127.0.0.1:81 -p 2222 me@server"),
        ("[::1]:7681", "client 5 server 22", "ssh -N -L '7681:[::1]:7681' me@server"),
        ("127.0.0.1:7681", "", None),
        ("0.0.0.0:443", "client 5 server 22", None),
    ],
)
def test_tunnel_command_is_built_only_for_loopback_port_over_ssh(published, connection, expected):
    assert build_tunnel_command(parse_published_address(published), connection, "me") == expected


@pytest.mark.parametrize(
    ("values", "expected_text"),
    [
        ({"TTYD_USER": "me", "TTYD_PASS": "a$b c"}, "  User:     me\n  Password: a$b c\n"),
        ({"TTYD_NO_AUTH": "true"}, "TTYD_NO_AUTH is set"),
    ],
)
def test_login_instructions_show_unescaped_credentials(values, expected_text):
    settings = Settings.from_values(values)
    assert expected_text in format_login_instructions(
        settings, parse_published_address("127.0.0.1:1"), Path("/p"), "", "me"
    )
