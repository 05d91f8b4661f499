"""Applies an edited TTYD_USER or TTYD_PASS."""

import logging
import secrets
from collections.abc import Mapping

from clide.lib.portal_config import Login, PortalConfig
from clide.runtime import paths
from clide.util.config_json import decode_config, encode_config
from clide.util.errors import quote_text
from entrypoint.common import files
from firewall.common import layout

_NAMES = ("TTYD_USER", "TTYD_PASS", "TTYD_NO_AUTH")

log = logging.getLogger(__name__)


def get_active_login() -> Login | None:
    boot_login = decode_config(paths.PORTAL_CONFIG.read_text(), PortalConfig).login
    return boot_login and boot_login.read_override(paths.CHANGED_LOGIN)


def parse_changed_login(all_values: Mapping[str, str]) -> str | None:
    """Return the JSON for `write_login`, or None if the login in `all_values` is the active one."""
    values = {name: all_values.get(name, "") for name in _NAMES}
    user, password = values["TTYD_USER"], values["TTYD_PASS"]
    current = get_active_login()
    if current is None:
        if user or password:
            log.warning("The terminal still has no login. Restart the box to give it one.")
        return None
    if current.verify_password(user, password):
        return None
    # Most boxes never get here, and pydantic would delay every start.
    from clide.lib.auth import users
    from clide.settings.model import Settings
    from clide.settings.terminal_access import require_login

    settings = Settings.from_values(values)
    require_login(settings)
    if settings.ttyd_no_auth:
        return None
    if user in users.open_user_store(paths.ACCESS).get_cached_records():
        log.warning("TTYD_USER shadows the named user %s. Rename it.", quote_text(user))
    return encode_config(Login.from_password(user, password))


def write_fallback_login() -> None:
    unusable_login = Login.from_password("", secrets.token_hex(32))
    files.write_for_portal(
        files.get_fallback_path(paths.CHANGED_LOGIN), encode_config(unusable_login)
    )


def write_login(login_json: str) -> None:
    files.write_or_fall_back(paths.CHANGED_LOGIN, login_json, group=layout.PORTAL_UID)
    log.info("The new login is active.")
