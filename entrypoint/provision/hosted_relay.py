"""Creates or removes the configuration of the box's hosted relay."""

from clide.lib.relay.hosted_config import HostedConfig
from clide.runtime import paths
from clide.settings.model import Settings
from clide.util.config_json import encode_config
from clide.util.errors import InvalidSettingsError
from entrypoint.common import files
from firewall.common import layout

# Every path starts with a slash, so this prefix matches none in Caddy.
_NO_ROUTE = "off"


def is_served() -> bool:
    """Whether this boot serves a relay. An edit of the setting applies at the next boot."""
    return paths.RELAY_CONFIG.exists()


def prepare_relay(settings: Settings, *, behind_caddy: bool) -> None:
    if not settings.clide_relay_serve:
        for stale_path in (paths.RELAY_CONFIG, paths.RELAY_SOCKET, paths.RELAY_WATCH_SOCKET):
            stale_path.unlink(missing_ok=True)
        files.write_file(paths.RELAY_ROUTE, _NO_ROUTE)
        return
    if not behind_caddy:
        raise InvalidSettingsError(
            "CLIDE_RELAY_SERVE needs Caddy, which plain `docker run` lacks."
            " Start the box with Compose, or run `clide relay serve` on the host."
        )
    config = HostedConfig(
        database=str(paths.RELAY_STATE / "relay.db"),
        tokens=str(paths.RELAY_ACCESS),
        base_path=settings.ttyd_base_path,
        hosts=settings.own_hosts,
        proxies=settings.clide_trusted_proxies,
    )
    files.write_file(paths.RELAY_CONFIG, encode_config(config), mode=0o640, group=layout.RELAY_UID)
    files.write_file(paths.RELAY_ROUTE, settings.ttyd_base_path.lower())  # As Caddy compares paths.
