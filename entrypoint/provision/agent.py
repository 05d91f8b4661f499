"""Prepares the agent's account, home and environment for `clide-enter`."""

import json
import os
import shlex
from collections.abc import Sequence
from pathlib import Path

from clide.catalog import agents as catalog_agents
from clide.catalog import toolchains
from clide.lib import agent_adapters
from clide.lib.guard import rules
from clide.policy.accounts import Account
from clide.policy.allowlist import Policy
from clide.policy.unchecked_features import allows_codex_live_search
from clide.runtime import paths
from clide.runtime.extra_mounts import ExtraMount
from clide.settings.model import Settings
from clide.settings.service_configs import build_guard_rules
from clide.util.config_json import encode_config
from entrypoint.common import files
from entrypoint.common.enter import get_time_zone_variables
from entrypoint.provision import banner, dependencies, git, packages, trust_store
from entrypoint.provision.workspace import DEFAULT_UID, Owner


def _write_guard_config(
    settings: Settings, policy: Policy, home: Path, mounts: Sequence[ExtraMount] = ()
) -> None:
    """Write the guard's rules and the agents' managed settings, which symlinks in /etc point to."""
    active_rules, directory = build_guard_rules(settings, str(home)), paths.GUARD_RULES
    active_rules = active_rules._replace(mounts=[mount.target for mount in mounts])
    if not settings.clide_firewall or allows_codex_live_search(policy):
        active_rules = active_rules._replace(allows_live_search=True)
    texts = {Path(rules.RULES_FILE).name: encode_config(active_rules, key="rules")}
    for name in catalog_agents.list_agent_names():
        texts |= agent_adapters.load_adapter(name).render_managed_files(active_rules)
    for name, text in texts.items():
        for parent in reversed(Path(name).parents):
            files.make_directory(directory / parent)
        files.write_file(directory / name, text)


def prepare_agent(
    owner: Owner,
    settings: Settings,
    policy: Policy,
    accounts: Sequence[Account],
    trust_variables: dict[str, str],
    mounts: Sequence[ExtraMount],
) -> None:
    home = _make_home(owner)
    _write_user_database(owner, home)
    _write_guard_config(settings, policy, home, mounts)
    files.make_directory(paths.AGENT, 0o750, group=owner.gid)
    paths.AGENT_HOME_LINK.unlink(missing_ok=True)
    paths.AGENT_HOME_LINK.symlink_to(home)
    files.write_file(paths.AGENT / "path.sh", f"PATH={shlex.quote(_build_search_path(home))}\n")
    files.write_file(paths.AGENT / "banner", banner.render_banner(settings, policy, accounts))
    files.write_file(
        paths.AGENT_INSTRUCTIONS, banner.render_instructions(settings, policy, accounts, mounts)
    )
    git.write_config(settings, accounts, list(banner.list_unchecked_ports(policy, accounts)))
    environment = {
        "HOME": str(home),
        "USER": "clide",
        "LOGNAME": "clide",
        "SHELL": "/bin/bash",
        "PATH": _build_search_path(home),
        "BASH_ENV": "/etc/bash.env",
        "LANG": "C.UTF-8",
        "EDITOR": "nano",
        # In /tmp, `rm -rf /tmp/*` would delete tmux's socket and orphan every terminal's shell.
        "TMUX_TMPDIR": str(paths.TERMINAL_SOCKET.parent),
        "NPM_CONFIG_PREFIX": f"{home}/.local",
        "GIT_CONFIG_SYSTEM": str(git.SYSTEM_CONFIG),
        "CLIDE_FIREWALL": str(int(settings.clide_firewall)),
        "CLIDE_MODE": settings.clide_mode,
        **dependencies.configure_package_managers(owner, home, settings.clide_dependencies),
        **packages.configure_packages(settings.clide_dependencies),
        **trust_variables,
    }
    logins = {"CLIDE_OWN_LOGIN": ",".join(a.id for a in accounts if a.own_login)}
    for provider_account in accounts:
        logins |= provider_account.provider.environment
        logins |= {key.name: key.placeholder for key in provider_account.keys}
    # Lets the launcher detect an edit that is newer than its shell's environment.
    logins["CLIDE_LOGINS"] = ",".join([*logins, logins["CLIDE_OWN_LOGIN"].replace(",", "+")])
    environment |= logins | settings.passed_variables
    if java_options := trust_variables.get(trust_store.JAVA_VARIABLE):
        passed_options = settings.passed_variables.get(trust_store.JAVA_VARIABLE, "")
        environment[trust_store.JAVA_VARIABLE] = f"{java_options} {passed_options}".rstrip()
    for name in git.get_default_identity(settings):
        del environment[name]
    _write_editor_environment(
        get_time_zone_variables() | environment, excluded_names=settings.clide_pass_env
    )
    account_with_environment = {
        "version": 1,
        "uid": owner.uid,
        "gid": owner.gid,
        "logins": logins,
        "environment": environment,
    }
    files.write_file(paths.AGENT_ACCOUNT, json.dumps(account_with_environment))


def _build_search_path(home: Path) -> str:
    user_directories = [home / name for name in (".local/bin", *toolchains.list_user_path())]
    store = home / paths.TOOLCHAIN_STORE_IN_HOME
    user_directories.append(store / "overrides")
    directories = [*user_directories, paths.SHIMS, paths.PACKAGE_SHIMS, paths.PACKAGE_COMMANDS]
    fallback_directories = [store / "shims", paths.ON_DEMAND_COMMANDS]
    return ":".join(map(str, [*directories, paths.IMAGE_PATH, *fallback_directories]))


def _write_editor_environment(environment: dict[str, str], excluded_names: Sequence[str]) -> None:
    """An editor puts these on the host's command lines, where a passed password must not show."""
    assignments = [
        shlex.quote(f"{n}={value}") for n, value in environment.items() if n not in excluded_names
    ]
    files.write_file(
        paths.AGENT / "editor.sh",
        "".join(f"command export {assignment}\n" for assignment in assignments),
    )


def get_home_directory(owner: Owner) -> Path:
    """One home for each uid, so that a change of project needs no recursive chown."""
    return paths.HOMES / ("clide" if owner.uid == DEFAULT_UID else f"clide-{owner.uid}")


def _make_home(owner: Owner) -> Path:
    home = get_home_directory(owner)
    home.mkdir(0o700, exist_ok=True)
    os.chown(home, owner.uid, owner.gid, follow_symlinks=False)
    return home


def _write_user_database(owner: Owner, home: Path) -> None:
    """/etc is read-only, so libnss-extrausers reads these."""
    files.make_directory(paths.USERS)
    # That library skips an account whose group is below 500.
    gid = owner.gid if owner.gid >= 500 else DEFAULT_UID
    files.write_file(paths.USERS / "passwd", f"clide:x:{owner.uid}:{gid}::{home}:/bin/bash\n")
    files.write_file(paths.USERS / "group", f"project:x:{owner.gid}:\n")
