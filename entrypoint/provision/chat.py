"""Creates the chat service's directories and writes its configuration."""

import time
from dataclasses import replace

from clide.ipc import client, health
from clide.lib.chat.config import ChatConfig
from clide.runtime import paths
from clide.util.config_json import encode_config
from entrypoint.common import files
from firewall.common import layout


def write_fallback_config(config: ChatConfig) -> None:
    """With no token and no owner, the service accepts no message."""
    text = encode_config(replace(config, tokens={}, owners=(), shell=False))
    path = files.get_fallback_path(paths.CHAT_CONFIG)
    files.write_file(path, text, mode=0o640, group=layout.CHAT_UID)


def write_config(config: ChatConfig) -> None:
    text = encode_config(config)
    if not paths.CHAT_CONFIG.exists() or paths.CHAT_CONFIG.read_text() != text:
        files.write_or_fall_back(paths.CHAT_CONFIG, text, group=layout.CHAT_UID)
    if config.tokens:
        _activate_service()


def activate_for_cleanup(keep_seconds: float) -> None:
    """Only the service deletes expired files, and nothing else may ever activate it."""
    cutoff_time = time.time() - keep_seconds
    with files.switch_user(layout.CHAT_UID, layout.CHAT_UID):
        stored_paths = [*paths.TASKS.glob("*"), *paths.INBOX.glob("*")]
        has_expired = any(path.lstat().st_mtime < cutoff_time for path in stored_paths)
    if has_expired:
        _activate_service()


def _activate_service() -> None:
    client.send_notification(paths.get_probe_socket("chat"), health.GET_HEALTH())
