"""Prevents the agent from disabling commit and tag signing for the host."""

from pathlib import Path

from clide.lib.git import config_syntax
from clide.lib.git.config_syntax import Setting
from clide.runtime.git_layout import HOST_MOUNT
from clide.sidecar.gitwatch.store import WatcherStore

HOST_CONFIG_DIRECTORY = Path(HOST_MOUNT, "config")


def is_signing_setting(setting: Setting) -> bool:
    return setting.key in ("commit.gpgsign", "tag.gpgsign")


def enables_signing(setting: Setting) -> bool:
    is_true = setting.value is None or setting.value.lower() in ("true", "yes", "on", "1")
    return is_signing_setting(setting) and is_true


def overrides_signing(setting: Setting, active: list[Setting], *, is_project_config: bool) -> bool:
    """Return whether `setting` disables what the same file (`active`) or the host enables."""
    if not is_signing_setting(setting) or enables_signing(setting):
        return False
    settings = list(active)
    for path in HOST_CONFIG_DIRECTORY.glob("*") if is_project_config else ():
        settings += [
            span.setting for span in config_syntax.parse_config(path.read_text(errors="replace"))
        ]
    return any(other.key == setting.key and enables_signing(other) for other in settings)


def record_signing_settings(store: WatcherStore, path: str, safe_settings: list[Setting]) -> None:
    """Record `safe_settings` as trusted, whoever wrote them. They replace earlier values."""
    keys = {setting.key for setting in safe_settings}
    settings = store.get_record(path).settings
    if not set(safe_settings) <= set(settings):
        others = [setting for setting in settings if setting.key not in keys]
        store.edit_record(path).settings = others + safe_settings
