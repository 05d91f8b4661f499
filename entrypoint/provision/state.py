"""State that the controller needs after a restart. Only root can read it, and a boot resets it."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Self

from clide.runtime import paths
from entrypoint.common import files
from entrypoint.provision.grants import Grant


@dataclass
class _PersistedState:
    file: ClassVar[Path]

    def save_state(self) -> None:
        files.write_file(self.file, json.dumps({"version": 1, "fields": asdict(self)}), mode=0o600)

    @classmethod
    def load_state(cls) -> Self:
        return cls.from_fields(json.loads(cls.file.read_text())["fields"])

    @classmethod
    def from_fields(cls, fields: dict[str, Any]) -> Self:
        return cls(**fields)


@dataclass
class BootState(_PersistedState):
    """Values that change only when the container restarts."""

    file = paths.BOOT

    uid: int
    gid: int
    environment: dict[str, str]
    # The values of the settings files at boot, without the environment.
    saved_values: dict[str, str]
    started: float
    gateway_descriptors: dict[str, int] = field(default_factory=dict)
    origin_authorities: str = ""
    relay_authorities: str = ""
    trust_variables: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    # Maps the `repo:` entry of each git remote to whether it was recorded before any agent ran.
    remotes: dict[str, bool] = field(default_factory=dict)
    # Maps each `@preset` and Go module that was recorded then to the file that had it.
    ecosystems: dict[str, str] = field(default_factory=dict)
    unrecorded_presets: list[str] = field(default_factory=list)


@dataclass
class AppliedSettings(_PersistedState):
    """The last valid settings, and the outcome of the latest edit."""

    file = paths.APPLIED

    values: dict[str, str]
    grants: list[Grant]
    # Of the settings files when they were last validated.
    fingerprint: str
    # Derived from `values` and `grants`, so that the controller starts without pydantic.
    policy_json: str
    accounts_digest: str
    key_digests_by_host: dict[str, list[str]]
    problem: str | None = None
    restart_needed: list[str] = field(default_factory=list)

    @classmethod
    def from_fields(cls, fields: dict[str, Any]) -> Self:
        fields["grants"] = [Grant(**grant) for grant in fields["grants"]]
        return cls(**fields)

    def publish_outcome(self, reload_error: str | None = None) -> None:
        outcome = {"problem": reload_error or self.problem, "restart_needed": self.restart_needed}
        files.write_for_approvers(paths.LAST_EDIT, json.dumps(outcome))


@dataclass
class PendingReload(_PersistedState):
    """Written before a reload's first side effect, and deleted after its last."""

    file = paths.PENDING_RELOAD

    target: AppliedSettings
    # See entrypoint.controller.reload_steps. Each can be repeated safely.
    remaining_steps: list[str] = field(default_factory=list)
    # Whether a running gateway worker may allow something that `target` does not.
    is_narrowing: bool = False
    rekeyed_hosts: list[str] = field(default_factory=list)
    login_json: str | None = None
    audit_events: list[dict[str, Any]] = field(default_factory=list)

    @classmethod
    def from_fields(cls, fields: dict[str, Any]) -> Self:
        fields["target"] = AppliedSettings.from_fields(fields["target"])
        return cls(**fields)
