"""Rejects settings that would expose the terminal without authentication or HTTPS."""

import re

from clide.settings.model import Settings
from clide.util.errors import InvalidSettingsError

MIN_PASSWORD_LENGTH = 12
MAX_PASSWORD_LENGTH = 1024
_MIN_DISTINCT_CHARACTER_COUNT = 5
# Matched with digits and punctuation removed, so that "ChangeMe123!" is "changeme".
_SAMPLE_PASSWORD = re.compile(
    r"(change(me|this|it)|replaceme|pass(word|wd)?|pssw[o]?rd|secret|admin|clide|ttyd|test|letmein"
    r"|example|sample|default|qwerty(uiop)?|your|my|super|strong|secure|here|please|now)+"
    r"|correcthorsebatterystaple"
)
_PASSWORD_FIX = "Set it in .env to what `openssl rand -hex 16` prints."


def require_login(settings: Settings) -> None:
    user, password = settings.ttyd_user, settings.ttyd_pass.get_secret_value()
    if settings.ttyd_no_auth:
        if user or password:
            raise InvalidSettingsError(
                "TTYD_NO_AUTH is set together with a login."
                " Remove it, or remove TTYD_USER and TTYD_PASS."
            )
        return
    if not user or not password:
        missing = "TTYD_PASS is" if user else "TTYD_USER is" if password else "No login is"
        raise InvalidSettingsError(
            f"{missing}{' not' if user or password else ''} set, and the terminal needs one."
            " Set TTYD_USER and TTYD_PASS in .env, or run scripts/up, which writes them."
        )
    if weakness := find_password_weakness(password):
        raise InvalidSettingsError(f"TTYD_PASS {weakness}. {_PASSWORD_FIX}")


def find_password_weakness(password: str) -> str | None:
    """Return why `password` is rejected, as the predicate of a sentence, or None."""
    if not password.isprintable():
        return "contains a character that no browser can send"
    if len(password) > MAX_PASSWORD_LENGTH:
        return f"has over {MAX_PASSWORD_LENGTH} characters"
    if _is_sample_password(password):
        return "is a sample that anyone would try"
    if len(password) < MIN_PASSWORD_LENGTH:
        return f"has under {MIN_PASSWORD_LENGTH} characters"
    if len(set(password)) < _MIN_DISTINCT_CHARACTER_COUNT:
        return "repeats a few characters"
    return None


def require_https_on_all_interfaces(settings: Settings) -> None:
    if settings.caddy_tls and not settings.caddy_hostname:
        raise InvalidSettingsError(
            "CADDY_TLS is set without CADDY_HOSTNAME. Set the name, or remove CADDY_TLS."
        )
    if settings.caddy_acme_directory and "@" not in settings.caddy_tls:
        raise InvalidSettingsError(
            "CADDY_ACME_DIRECTORY needs an account. Set CADDY_TLS to your email address."
        )
    if settings.caddy_acme_ca and not settings.caddy_acme_directory:
        raise InvalidSettingsError(
            "CADDY_ACME_CA is set without CADDY_ACME_DIRECTORY. Set both, or neither."
        )
    published = settings.ttyd_port
    if published and published.is_on_all_interfaces and not settings.caddy_hostname:
        raise InvalidSettingsError(
            f"Port {published.port} would serve the terminal on every interface without HTTPS."
            f" Write TTYD_PORT=127.0.0.1:{published.port} in .env, or set CADDY_HOSTNAME."
        )


def _is_sample_password(password: str) -> bool:
    letters = re.sub(r"[^a-z]", "", password.lower())
    return password in "01234567890123456789" or bool(_SAMPLE_PASSWORD.fullmatch(letters[:64]))
