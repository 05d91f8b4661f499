"""Applies edits to the login and the chat settings while the firewall is off."""

import logging
import signal
import time
from dataclasses import replace
from typing import NoReturn

from clide.settings.service_configs import build_chat_config
from clide.util.errors import ClideError
from clide.util.logs import configure_logging
from entrypoint.provision import chat, settings_files
from entrypoint.provision.login import parse_changed_login, write_login
from entrypoint.provision.state import BootState

_POLL_SECONDS = 0.5

log = logging.getLogger(__name__)


def _apply_chat_settings(snapshot: settings_files.SettingsFiles, boot: BootState) -> None:
    from clide.settings.model import Settings

    config = build_chat_config(Settings.from_values(snapshot.parse_values(boot.environment)))
    chat.write_config(replace(config, firewall=False))  # It stays off until a restart.


def watch_settings() -> NoReturn:
    signal.signal(signal.SIGIO, lambda *_: None)  # See settings_files.is_open_for_writing.
    boot, watcher, applied_fingerprint = (
        BootState.load_state(),
        settings_files.SettingsWatcher(),
        "",
    )
    while True:
        if (
            snapshot := watcher.poll_stable_files()
        ) and snapshot.fingerprint != applied_fingerprint:
            applied_fingerprint = snapshot.fingerprint
            try:
                if login_json := parse_changed_login(snapshot.parse_values(boot.environment)):
                    write_login(login_json)
            except ClideError as error:
                log.warning("%s The last good login stays active.", error)
            try:
                _apply_chat_settings(snapshot, boot)
            except ClideError as error:
                log.warning("%s The last good chat settings stay active.", error)
        time.sleep(_POLL_SECONDS)


if __name__ == "__main__":
    configure_logging("login_watcher")
    watch_settings()
