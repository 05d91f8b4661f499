"""The chat service's configuration, which root rewrites at each edit of .env."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from clide.catalog.agents import MODES
from clide.util.config_json import decode_config
from clide.util.file_versions import CachedFile


@dataclass(frozen=True)
class ChatConfig:
    # The tokens of each enabled platform, by setting name.
    tokens: Mapping[str, Mapping[str, str]] = field(default_factory=dict, repr=False)
    owners: tuple[str, ...] = ()
    agent: str = "claude"
    mode: str = "acceptEdits"
    modes: tuple[str, ...] = MODES
    # The default mode of `clide run` and the task API, which only operators can use.
    task_mode: str = "bypassPermissions"
    shell: bool = True
    # If not empty, the bot reads only these channels and their threads.
    channels: tuple[str, ...] = ()
    webhooks: tuple[str, ...] = ()
    # The prompt to run for each message that a listed webhook may post.
    triggers: Mapping[str, str] = field(default_factory=dict)
    keep_seconds: int = 30 * 24 * 60 * 60
    firewall: bool = True

    @property
    def task_modes(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*self.modes, self.task_mode]))


class LiveConfig:
    """A call returns the current configuration, and is cheap enough for every message."""

    def __init__(self, file: Path) -> None:
        self._file = CachedFile(file, lambda text: decode_config(text, ChatConfig))

    def __call__(self) -> ChatConfig:
        return self._file.get_value()
