"""Writes the agent's git configuration."""

import json
import os
from collections.abc import Sequence
from pathlib import Path

from clide.lib.git.config_syntax import Setting
from clide.policy.accounts import Account
from clide.runtime import paths
from clide.runtime.git_layout import (
    HOST_MOUNT,
    IDENTITIES_NAME,
    WORKSPACE,
    detect_layout,
)
from clide.settings.model import Settings
from entrypoint.common import files
from firewall.common.templating import render_template

SYSTEM_CONFIG = paths.AGENT / "gitconfig"


def write_config(
    settings: Settings, accounts: Sequence[Account], open_ssh_ports: Sequence[str]
) -> None:
    identity = get_default_identity(settings)
    user_settings = [
        Setting(f"user.{field.lower()}", identity[f"GIT_AUTHOR_{field}"])
        for field in ("NAME", "EMAIL")
        if f"GIT_AUTHOR_{field}" in identity
    ]
    system_config = render_template(
        "entrypoint",
        "gitconfig.j2",
        accounts=accounts if settings.clide_firewall else (),
        open_ssh_ports=open_ssh_ports,
        host_mount=HOST_MOUNT,
    )
    files.write_file(SYSTEM_CONFIG, "".join(map(str, user_settings)) + system_config)
    files.write_file(paths.AGENT / "git-signing", render_template("entrypoint", "git-signing.j2"))
    overrides = render_template(
        "entrypoint",
        "git-overrides.j2",
        project_directories=(WORKSPACE, HOST_MOUNT),
        host_mount=HOST_MOUNT,
    )
    files.write_file(paths.AGENT / "git-overrides", overrides)
    # Only the boot has the container's environment; a reload does not.
    if "PROJECT_DIR" in os.environ or not paths.AGENT_GIT_LAYOUT.exists():
        files.write_file(
            paths.AGENT_GIT_LAYOUT, json.dumps(detect_layout(paths.WORKSPACE, os.environ)._asdict())
        )


def get_default_identity(settings: Settings) -> dict[str, str]:
    """Return the identity variables that `clide up` copied from the host's global configuration.

    In the environment they would override a repository's own identity, so they become settings.
    """
    try:
        host_identities = json.loads(Path(HOST_MOUNT, IDENTITIES_NAME).read_bytes())
    except FileNotFoundError:
        host_identities = None
    identity: dict[str, str] = {}
    for field in ("NAME", "EMAIL"):
        names = (f"GIT_AUTHOR_{field}", f"GIT_COMMITTER_{field}")
        author, committer = map(settings.passed_variables.get, names)
        is_copied = author == committer and (host_identities is None or author in host_identities)
        if author and is_copied and set(names).isdisjoint(settings.clide_pass_env):
            identity |= dict.fromkeys(names, author)
    return identity
