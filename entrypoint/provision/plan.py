"""Turns the settings into the files that the services and the agent read, at boot and reload."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from clide.catalog import chat_platforms
from clide.ipc.sidecar_config import SidecarConfig, get_mount_inodes, get_previous_start
from clide.lib.hosts_file import read_hosts_file
from clide.policy import overlap, passthrough
from clide.policy.accounts import Account
from clide.policy.allowlist import Policy
from clide.policy.builder import describe_ineffective_rules
from clide.policy.entry import GRANT_ORIGIN, Entry
from clide.policy.repositories import (
    list_remote_notes,
    list_writable_repositories,
    select_remote_entries,
)
from clide.policy.syntax import EntryList, parse_entry_list
from clide.runtime import paths
from clide.runtime.extra_mounts import read_mounts
from clide.settings.model import Settings
from clide.settings.service_configs import build_chat_config, build_checkpoint_options
from clide.settings.terminal_access import require_https_on_all_interfaces, require_login
from clide.util.config_json import encode_config
from clide.util.errors import ConflictError
from clide.util.mounts import get_project_id
from entrypoint.common import files
from entrypoint.provision import agent, banner, firewall_setup, hosted_relay
from entrypoint.provision.grants import Grant
from entrypoint.provision.state import AppliedSettings, BootState
from entrypoint.provision.workspace import Owner


def validate_settings(values: Mapping[str, str]) -> Settings:
    settings = Settings.from_values(values)
    require_login(settings)
    require_https_on_all_interfaces(settings)
    return settings


@dataclass(frozen=True)
class Plan:
    settings: Settings
    grants: Sequence[Grant]
    accounts: Sequence[Account]
    policy: Policy
    unrecorded_remotes: Sequence[Entry]
    unrecorded_presets: Sequence[str] = ()

    @classmethod
    def from_settings(
        cls,
        settings: Settings,
        grants: Sequence[Grant],
        remotes: Mapping[str, bool] | None = None,
        ecosystems: Mapping[str, str] | None = None,
        unrecorded_presets: Sequence[str] = (),
    ) -> "Plan":
        configured, accounts = settings.clide_allowed_hosts, settings.list_accounts()
        recorded, unrecorded = select_remote_entries(
            remotes or {}, accounts, settings.clide_github_repos
        )
        granted_entries = parse_entry_list(" ".join(grant.entry for grant in grants), GRANT_ORIGIN)
        presets = {
            name: configured.presets.get(name, True) and granted_entries.presets.get(name, True)
            for name in configured.presets | granted_entries.presets
        }
        entry_list = EntryList(
            configured.entries + granted_entries.entries + recorded,
            presets,
            configured.notes,
            dict(ecosystems or {}),
        )
        settings = settings.model_copy(update={"clide_allowed_hosts": entry_list})
        policy = settings.build_policy(json.loads(paths.REGISTRIES.read_text()))
        return cls(settings, grants, accounts, policy, unrecorded, unrecorded_presets)

    @property
    def notes(self) -> list[str]:
        entry_list = self.settings.clide_allowed_hosts
        rule_notes = describe_ineffective_rules(entry_list, self.policy)
        spelling_notes = self.settings.spelling_notes
        policy_notes = [*entry_list.notes, *rule_notes, *passthrough.list_notes(self.policy)]
        if self.settings.clide_firewall:
            policy_notes += list_remote_notes(self.unrecorded_remotes, self.policy, self.accounts)
            policy_notes += [
                f"The project uses {preset}, which is closed, since an agent could have added the"
                f" file that needs it. On the host, run `clide allow {preset}`."
                for preset in self.unrecorded_presets
                if preset[1:] not in entry_list.presets
            ]
        return [
            *spelling_notes,
            *policy_notes,
            *self._list_relay_notes(),
            *self._list_proxy_notes(),
        ]

    def _list_proxy_notes(self) -> Iterator[str]:
        if not (proxy := self.policy.proxy):
            if self.settings.clide_proxy:
                yield "CLIDE_PROXY is not used, since only the firewall can hold its password."
            return
        for entry in self.policy.entries:
            is_other_port = entry.port and entry.port.route == "direct" and not entry.removes
            is_named = isinstance(entry.host, str) and entry.host not in read_hosts_file()
            if is_other_port and is_named and proxy.is_used_for(str(entry.host)):
                yield (
                    f"{entry} is refused, since only web ports go through CLIDE_PROXY."
                    f" If it can be reached directly, add {entry.host} to CLIDE_NO_PROXY."
                )

    def _list_relay_notes(self) -> Iterator[str]:
        relay, tools = self.settings.relay, self.settings.clide_tools
        if self.settings.clide_relay and not relay:
            yield "CLIDE_RELAY is not joined, since only the firewall can hold its token."
        if relay and not self.policy.get_open_ports(relay.name):
            yield f"CLIDE_RELAY cannot be reached until the ! entry for {relay.name} is taken out."
        if relay and tools is not None and {"relay", "mcp"}.isdisjoint(tools):
            yield "CLIDE_TOOLS leaves out the relay's tools. Add relay to it."

    def require_effective_grant(self, entry_text: str) -> None:
        """Reject a grant that a `!` entry would make ineffective."""
        requested = parse_entry_list(entry_text)
        for entry in requested.entries:
            if not entry.removes:
                overlap.require_not_removed(entry, self.policy.all_entries)
                passthrough.require_effective_entry(self.policy, entry)
        for name, is_enabled in requested.presets.items():
            if is_enabled and not self.settings.clide_allowed_hosts.presets[name]:
                raise ConflictError(
                    f"Cannot allow @{name}: the deny entry !@{name} takes precedence."
                    " Remove it from .env, or restore it in the panel."
                )

    def to_applied_settings(self, values: dict[str, str], fingerprint: str) -> AppliedSettings:
        keys = {name: key.get_secret_value() for name, key in self.settings.real_keys.items()}
        key_digests: dict[str, list[str]] = {}
        for account in self.accounts:
            credentials = [keys[key.name] for key in account.keys if key.is_set]
            credentials += ["own login"] * account.own_login
            for host in account.names:
                key_digests.setdefault(host, []).extend(map(_compute_digest, credentials))
        relay = self.settings.relay
        used_keys = [keys[key.name] for a in self.accounts for key in a.keys if key.is_set]
        accounts_digest = _compute_digest(repr((self.accounts, used_keys, relay)))
        policy_json = self.policy.to_json()
        return AppliedSettings(
            values, list(self.grants), fingerprint, policy_json, accounts_digest, key_digests
        )

    def write_gateway_config(self, boot: BootState) -> None:
        firewall_setup.write_gateway_config(self.settings, self.policy, self.accounts, boot)

    def write_policy(self) -> None:
        files.write_file(paths.POLICY, self.policy.to_json())

    def write_agent_files(self, boot: BootState) -> None:
        owner = Owner(boot.uid, boot.gid)
        agent.prepare_agent(
            owner,
            self.settings,
            self.policy,
            self.accounts,
            boot.trust_variables,
            read_mounts(boot.environment),
        )

    def write_sidecar_config(self, boot: BootState) -> None:
        if not paths.has_sidecar():
            return
        text = encode_config(self._build_sidecar_config(boot), key="fields")
        # Most reloads leave it as it is, and must not depend on space in that volume.
        if not paths.SIDECAR_CONFIG.exists() or paths.SIDECAR_CONFIG.read_text() != text:
            files.write_file(paths.SIDECAR_CONFIG, text, durable=True)

    def write_status(self, boot: BootState) -> None:
        files.write_for_approvers(paths.STATUS, json.dumps(self._build_status(boot)))

    def _build_sidecar_config(self, boot: BootState) -> SidecarConfig:
        project = get_project_id(paths.WORKSPACE, boot.environment.get("PROJECT_DIR", ""))
        return SidecarConfig(
            project=project,
            folder_owner=paths.WORKSPACE.stat().st_uid,
            uid=boot.uid,
            gid=boot.gid,
            box_started=boot.started,
            previous_start=get_previous_start(project, boot.started),
            settings={
                "checkpoints": build_checkpoint_options(self.settings)._asdict(),
                "mounts": get_mount_inodes(boot.environment),
                "unredacted_files": self.settings.clide_unredacted_files,
            },
        )

    def _build_status(self, boot: BootState) -> dict[str, object]:
        entry_list = self.settings.clide_allowed_hosts
        expiries = {grant.entry: grant.expires for grant in self.grants}
        entries = [(str(entry), entry.origin) for entry in self.policy.all_entries]
        entries += [(entry, GRANT_ORIGIN) for entry in expiries if "@" in entry[:2]]
        return {
            "firewall": self.settings.clide_firewall,
            "mode": self.settings.clide_mode,
            "mounts": [
                {"source": mount.source, "target": mount.target, "writable": mount.is_writable}
                for mount in read_mounts(boot.environment)
            ],
            "redacts_secrets": self.settings.clide_firewall
            and self.settings.clide_unredacted_files is not None,
            "notes": boot.notes + self.notes,
            "chat": [
                chat_platforms.PLATFORMS[name].title
                for name in build_chat_config(self.settings).tokens
            ],
            "relay": self.settings.relay and self.settings.relay.url,
            "relay_served": hosted_relay.is_served(),
            "waivers": list(banner.list_unchecked_ports(self.policy, self.accounts)),
            "repositories": list_writable_repositories(self.policy),
            "detected_presets": [
                {"preset": item, "file": file, "enabled": entry_list.presets.get(item[1:], True)}
                for item, file in entry_list.ecosystems.items()
                if item.startswith("@")
            ],
            "entries": [
                {
                    "entry": entry,
                    "origin": origin,
                    "expires": expiries.get(entry) if origin == GRANT_ORIGIN else None,
                }
                for entry, origin in entries
            ],
            "logins": [login for account in self.accounts for login in _describe_logins(account)],
        }


def _compute_digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _describe_logins(account: Account) -> list[dict[str, object]]:
    provider = account.provider
    common_fields = {"provider": account.id, "title": provider.title, "clients": provider.clients}
    if account.own_login:
        return [{**common_fields, "source": "own login", "key": None}]
    return [
        {
            **common_fields,
            "source": "key" if key.is_set else "none",
            "key": key.name if key.is_set else None,
        }
        for key in account.keys
    ]
