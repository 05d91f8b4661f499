"""Builds the configuration of the chat service, the checkpoints and the guard from the settings."""

from typing import TYPE_CHECKING

from clide.catalog import agents
from clide.ipc.checkpoint_options import CheckpointOptions
from clide.lib.chat.config import ChatConfig
from clide.lib.guard.relay_tools import SERVER_NAME
from clide.lib.guard.rules import Rules, merge_descriptors
from clide.settings import chat

if TYPE_CHECKING:
    from clide.settings.model import Settings


def build_chat_config(settings: "Settings") -> ChatConfig:
    secrets = {name: key.get_secret_value() for name, key in settings.real_keys.items()}
    return ChatConfig(
        tokens=chat.group_tokens_by_platform(secrets),
        owners=settings.bot_owner_ids,
        agent=settings.clide_chat_agent,
        mode=settings.clide_chat_mode,
        modes=settings.clide_chat_modes,
        task_mode=settings.clide_task_mode or _select_default_task_mode(settings),
        shell=settings.clide_chat_shell,
        channels=settings.clide_chat_channel,
        webhooks=settings.clide_chat_webhooks,
        triggers=settings.clide_chat_triggers,
        keep_seconds=settings.clide_chat_keep,
        firewall=settings.clide_firewall,
    )


def _select_default_task_mode(settings: "Settings") -> str:
    """An operator who set the chat modes may rely on them to restrict tasks too."""
    is_restricted = (
        "clide_chat_mode" in settings.model_fields_set
        or settings.clide_mode not in settings.clide_chat_modes
    )
    return settings.clide_chat_mode if is_restricted else settings.clide_mode


def build_checkpoint_options(settings: "Settings") -> CheckpointOptions:
    return CheckpointOptions(
        settings.clide_checkpoints,
        settings.clide_checkpoint_size,
        settings.clide_checkpoint_interval,
        settings.clide_checkpoint_largest_file,
        settings.clide_checkpoint_skip,
    )


def build_guard_rules(settings: "Settings", home: str) -> Rules:
    servers, endpoint = (
        settings.clide_mcp_servers,
        settings.relay.endpoint if settings.relay else None,
    )
    if endpoint and servers is not None:
        servers += (f"{SERVER_NAME}={endpoint['url']}",)
    rules = Rules(
        home,
        allow_credential_files=settings.clide_allow_credential_files,
        confine_files=settings.clide_confine_files,
        tools=settings.clide_tools,
        trust_mcp_env=settings.clide_trust_mcp_env,
        mcp_servers=None if servers is None else dict(s.partition("=")[::2] for s in servers),
        plugins=settings.clide_plugins,
        relay=endpoint,
    )
    return merge_descriptors(rules, agents.load_agents())
