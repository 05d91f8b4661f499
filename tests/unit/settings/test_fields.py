import pytest

from clide.settings.model import Settings
from clide.util.errors import InvalidSettingsError


def test_origins_are_normalized_to_origin_header_form() -> None:
    user_input = (
        "HTTPS://Tools.Example:443/, http://localhost:3000 https://bücher.example http://[0::1]"
    )
    assert Settings.from_values({"CLIDE_TRUSTED_ORIGINS": user_input}).clide_trusted_origins == (
        "https://tools.example",
        "http://localhost:3000",
        "https://xn--bcher-kva.example",
        "http://[::1]",
    )


def test_proxies_are_addresses_and_ranges() -> None:
    settings = Settings.from_values({"CLIDE_TRUSTED_PROXIES": "10.0.0.5, fd00::/64"})
    assert settings.clide_trusted_proxies == ("10.0.0.5/32", "fd00::/64")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("CLIDE_TRUSTED_PROXIES", v) for v in ("0.0.0.0/0", "::/0", "proxy", "10.0.0.5/8", "}")),
        *(
            ("CLIDE_TRUSTED_ORIGINS", v)
            for v in ("*", "null", "a.example", "https://*.example", "https://a.example/b")
        ),
        ("CLIDE_TRUSTED_ORIGINS", "https://a.example:99999"),
        *(("CLIDE_SESSION_LIFETIME", v) for v in ("0s", "12", "forever", "366d")),
    ],
)
def test_invalid_value_error_is_one_line_naming_the_setting(name: str, value: str) -> None:
    with pytest.raises(InvalidSettingsError, match=rf"^{name} (is|contains) [^\n]+$"):
        Settings.from_values({name: value})
