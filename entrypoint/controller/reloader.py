"""Applies edits and grants as a transaction: validate, record, enforce, then publish.

An invalid edit changes nothing. A recorded reload is retried until it is complete, by this
process or by the one that replaces it.
"""

import errno
import logging
import time
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from typing import TYPE_CHECKING

from clide.lib.audit_log.audit_logger import AuditLogger
from clide.policy.allowlist import Policy
from clide.runtime import paths
from clide.util.errors import ClideError, InvalidSettingsError, StorageError
from entrypoint.common import stall
from entrypoint.controller import reload_steps
from entrypoint.controller.reload_events import Event, format_list, make_event, make_settings_event
from entrypoint.provision import grants, login, settings_files
from entrypoint.provision.grants import Grant
from entrypoint.provision.state import AppliedSettings, BootState, PendingReload
from firewall.gateway.master_cli import GatewayError, GatewayUnavailableError
from firewall.netfilter.enforcer import PolicyEnforcer
from firewall.netfilter.packet_filter import PacketFilter, PacketFilterError

log = logging.getLogger(__name__)

if TYPE_CHECKING:
    from entrypoint.provision.plan import Plan

_RETRY_SECONDS = 1
# For one step of a reload, on an overloaded host.
_MAX_STEP_SECONDS = 60


class Reloader:
    """One thread calls every method but `get_health_problem`."""

    def __init__(self, packet_filter: PacketFilter, recorder: AuditLogger) -> None:
        self._boot, self._applied, self._recorder = (
            BootState.load_state(),
            AppliedSettings.load_state(),
            recorder,
        )
        self._pending = PendingReload.load_state() if PendingReload.file.exists() else None
        self.enforcer = PolicyEnforcer(Policy.from_json(self._target.policy_json), packet_filter)
        self._steps = reload_steps.ReloadSteps(self.enforcer, self._boot)
        self._settings_watcher = settings_files.SettingsWatcher()
        self._plan: Plan | None = None
        self._errors_by_step: dict[str, Exception] = {}
        self._retry_at = self._progressed_at = time.monotonic()
        if paths.UNRECORDED_RELOAD.exists():
            self._redo_unrecorded_reload()

    @property
    def _target(self) -> AppliedSettings:
        pending = self._pending
        return pending.target if pending else self._applied

    def get_health_problem(self) -> str | None:
        """Raise RuntimeError, which ends the controller, if the reload thread hangs."""
        blocked_seconds = time.monotonic() - self._progressed_at
        if blocked_seconds > stall.MAX_BUSY_SECONDS:
            raise RuntimeError(f"the reload thread has been blocked for {blocked_seconds:.0f} s")
        if blocked_seconds > _MAX_STEP_SECONDS:
            return "a reload is blocked, so edits of .env are not being applied"
        return self._describe_errors() or self._target.problem

    def get_reload_error(self) -> str | None:
        """Return why the latest change is not active yet.

        The checkpoint settings control no access.
        """
        return self._describe_errors(ignored_step=reload_steps.CHECKPOINTS)

    def is_waiting_for_gateway(self) -> bool:
        return isinstance(self._errors_by_step.get(reload_steps.GATEWAY), GatewayUnavailableError)

    def poll_changes(self) -> None:
        self._progressed_at = time.monotonic()
        self._recorder.flush_lost_count()
        snapshot = self._settings_watcher.poll_stable_files()
        if snapshot and snapshot.fingerprint != self._target.fingerprint:
            self._apply_settings(snapshot)
        self._expire_grants()
        if time.monotonic() >= self._retry_at:
            self._run_pending_steps()

    def sync_settings(self) -> str | None:
        """Apply the settings files now. Return why they were rejected, if so."""
        snapshot = settings_files.read_when_closed()
        if snapshot.fingerprint != self._target.fingerprint:
            self._apply_settings(snapshot)
        else:
            self._run_pending_steps()
        return self._target.problem

    def add_grant(self, grant: Grant, seconds: int, user: str | None) -> None:
        """An existing grant for the entry is extended, but never shortened."""
        # A `!` grant also ends the grant that it is about.
        replaced_entries = (grant.entry, grant.entry.removeprefix("!"))
        if any(other.covers_grant(grant) for other in self._target.grants):
            # A wider `!` entry may have been added since that grant.
            plan = self._make_plan(self._target.values, self._target.grants)
            plan.require_effective_grant(grant.entry)
            self._run_pending_steps()
            return
        retained = [other for other in self._target.grants if other.entry not in replaced_entries]
        grants.require_within_limit(len(retained) + 1)
        plan = self._make_plan(self._target.values, [*retained, grant])
        plan.require_effective_grant(grant.entry)
        if grant.entry.startswith("!"):
            event = make_event("grant", "revoked", entry=grant.entry[1:], user=user)
        else:
            event = make_event("grant", "made", entry=grant.entry, user=user, seconds=seconds)
        self._apply_grants(plan, event, is_widening=not grant.entry.startswith("!"))

    def revoke_grant(self, entry: str, user: str | None) -> bool:
        """Return whether `entry` had a grant."""
        retained = [grant for grant in self._target.grants if grant.entry != entry]
        if retained == self._target.grants:
            self._run_pending_steps()
            return False
        event = make_event("grant", "revoked", entry=entry, user=user)
        plan = self._make_plan(self._target.values, retained)
        self._apply_grants(plan, event, is_widening=entry.startswith("!"))
        return True

    def _redo_unrecorded_reload(self) -> None:
        """The previous controller's progress is unknown, so start from the saved files."""
        plan = self._make_plan(self._target.values, grants.read_grants())
        reload = self._make_reload(plan, self._target.values, [])
        reload.remaining_steps += [*reload_steps.PLAN_STEPS, reload_steps.GATEWAY]
        reload.is_narrowing, reload.target.fingerprint = True, ""
        self._record_reload(reload, plan)
        self._apply_settings(settings_files.read_when_closed())

    def _expire_grants(self) -> None:
        retained = grants.filter_unexpired_grants(self._target.grants)
        if expired := [grant for grant in self._target.grants if grant not in retained]:
            plan = self._make_plan(self._target.values, retained)
            events = [make_event("grant", "expired", entry=grant.entry) for grant in expired]
            self._record_reload(self._make_reload(plan, self._target.values, events), plan)
            self._run_pending_steps()

    def _apply_grants(self, plan: "Plan", event: Event, *, is_widening: bool) -> None:
        reload = self._make_reload(plan, self._target.values, [event])
        previous_reload = self._pending
        reload.remaining_steps.append(reload_steps.GRANTS)
        self._record_reload(reload, plan)
        try:
            grants.write_grants(reload.target.grants)
            reload.remaining_steps.remove(reload_steps.GRANTS)
        except OSError as error:
            # A revocation is enforced anyway, and its step is retried.
            if is_widening:
                self._record_reload(previous_reload, None)
                raise StorageError(f"Cannot save the grant: {_describe_error(error)}") from None
        if is_widening:  # Now saved, it would outlast a restart that lost the pending event.
            self._log_event(reload.audit_events.pop())
        self._run_pending_steps()

    def _apply_settings(self, snapshot: settings_files.SettingsFiles) -> None:
        from clide.settings.model import Settings
        from entrypoint.provision.plan import validate_settings

        restart_names = Settings.list_restart_names()
        previous, login_json = self._target, None
        try:
            edited_values = snapshot.parse_values(self._boot.environment)
            # Validated alone, so that a mistake elsewhere cannot keep a leaked password valid.
            login_json = login.parse_changed_login(edited_values)
            validate_settings(edited_values)  # As the next boot will.
            values = {n: value for n, value in edited_values.items() if n not in restart_names}
            values |= {n: value for n, value in previous.values.items() if n in restart_names}
            plan = self._make_plan(values, previous.grants, is_before_restart=True)
        except ClideError as error:
            self._reject_settings(snapshot, error, login_json)
            return
        reload = self._make_reload(plan, values, [])
        known_names = {
            *Settings.list_names(),
            *plan.settings.key_names,
            *plan.settings.passed_variables,
        }
        event = make_settings_event(previous.values, values, known_names)
        reload.audit_events += [event] * (values != previous.values)
        file_values, boot_values = snapshot.parse_values({}), self._boot.saved_values
        deferred = [n for n in restart_names if file_values.get(n, "") != boot_values.get(n, "")]
        if deferred and deferred != previous.restart_needed:
            log.warning("These take effect at the next restart: %s.", ", ".join(deferred))
            event = make_event("settings", "deferred", names=format_list(deferred))
            reload.audit_events.append(event)
        reload.target.fingerprint, reload.target.problem = snapshot.fingerprint, None
        reload.target.restart_needed = deferred
        self._record_reload(_add_login_step(reload, login_json), plan)
        self._run_pending_steps()

    def _reject_settings(
        self,
        snapshot: settings_files.SettingsFiles,
        error: ClideError,
        login_json: str | None,
    ) -> None:
        reload, problem = (
            self._copy_pending_reload(),
            f"{error} The last good settings stay active.",
        )
        if problem != reload.target.problem:
            log.warning("%s", problem)
        # No reason is logged: it may quote a line of the file.
        reload.audit_events.append(make_event("settings", "rejected"))
        if login_json:
            reload.audit_events.append(make_event("settings", "applied", names="TTYD_PASS"))
        reload.target.fingerprint, reload.target.problem = snapshot.fingerprint, problem
        self._record_reload(_add_login_step(reload, login_json), self._plan)
        self._run_pending_steps()

    def _make_plan(
        self, values: dict[str, str], active_grants: list[Grant], *, is_before_restart: bool = False
    ) -> "Plan":
        # Most boxes are never reloaded, and pydantic would delay every start.
        from clide.settings.model import Settings
        from entrypoint.provision.plan import Plan

        try:
            return Plan.from_settings(
                Settings.from_values(values),
                active_grants,
                self._boot.remotes,
                self._boot.ecosystems,
                self._boot.unrecorded_presets,
            )
        except ClideError as error:
            if not is_before_restart:
                raise
            raise InvalidSettingsError(
                f"{error} A setting that only a restart applies would avoid this: run `clide up`."
            ) from None

    def _copy_pending_reload(self) -> PendingReload:
        return deepcopy(self._pending or PendingReload(self._applied))

    def _make_reload(
        self, plan: "Plan", values: dict[str, str], events: list[Event]
    ) -> PendingReload:
        """An unfinished reload may have been applied in part, so its work is carried over."""
        previous, reload = self._target, self._copy_pending_reload()
        target = reload.target = replace(
            plan.to_applied_settings(values, previous.fingerprint),
            problem=previous.problem,
            restart_needed=previous.restart_needed,
        )
        reload.audit_events += events
        if (target.values, target.grants) != (previous.values, previous.grants):
            reload.remaining_steps += reload_steps.PLAN_STEPS
        has_new_accounts = target.accounts_digest != previous.accounts_digest
        if has_new_accounts or target.policy_json != previous.policy_json:
            reload.remaining_steps.append(reload_steps.GATEWAY)
            previous_policy = Policy.from_json(previous.policy_json)
            reload.is_narrowing |= has_new_accounts or plan.policy.may_restrict(previous_policy)
        reload.rekeyed_hosts += [
            host
            for host, digests in previous.key_digests_by_host.items()
            if not set(digests) <= set(target.key_digests_by_host.get(host, ()))
        ]
        return reload

    def _record_reload(self, reload: PendingReload | None, plan: "Plan | None") -> None:
        self._pending, self._plan = reload, plan
        try:
            if reload:
                reload.save_state()
            else:
                PendingReload.file.unlink(missing_ok=True)
        except OSError:  # A full disk must not keep a removal from being enforced.
            with suppress(OSError):
                paths.UNRECORDED_RELOAD.touch()

    def _run_pending_steps(self) -> None:
        if not (reload := self._pending):
            return
        previous_errors = self._describe_errors()
        had_enforcing_steps = not reload_steps.ENFORCING_STEPS.isdisjoint(reload.remaining_steps)
        errors = self._run_steps(reload)
        if reload_steps.ENFORCING_STEPS.isdisjoint(errors):
            while reload.audit_events:
                self._log_event(reload.audit_events.pop(0))
            if had_enforcing_steps and self._plan and not reload.target.problem:
                log.info("The new settings are active.")
                for note in self._plan.notes:
                    log.warning("%s", note)
        try:
            reload.target.publish_outcome(self._describe_errors(errors))
            if errors:
                reload.save_state()
            else:
                reload.target.save_state()
                reload.file.unlink(missing_ok=True)
                paths.UNRECORDED_RELOAD.unlink(missing_ok=True)
                self._applied, self._pending = reload.target, None
        except OSError as error:
            errors.setdefault(reload_steps.STATUS, error)
        self._errors_by_step, self._retry_at = errors, time.monotonic() + _RETRY_SECONDS
        if errors and self._describe_errors() != previous_errors:
            log.error("%s", self._describe_errors())

    def _log_event(self, event: Event) -> None:
        fields = dict(event)
        self._recorder.record_event(fields.pop("event"), fields.pop("verdict"), **fields)

    def _run_steps(self, reload: PendingReload) -> dict[str, Exception]:
        """Return the error of each step that failed. A failure stops no other enforcement."""
        errors: dict[str, Exception] = {}
        for name, step in self._steps.by_name.items():
            is_enforced = reload_steps.ENFORCING_STEPS.isdisjoint(errors)
            if name not in reload.remaining_steps or (step.is_report and not is_enforced):
                continue
            self._progressed_at = time.monotonic()
            try:
                self._plan = self._plan or self._make_plan(
                    reload.target.values, reload.target.grants
                )
                step.run(reload, self._plan)
            except Exception as error:
                errors[name] = error
                is_expected = isinstance(error, OSError | GatewayError | PacketFilterError)
                if not is_expected and name not in self._errors_by_step:
                    log.exception("The reload step %s failed.", name)
            else:
                reload.remaining_steps = [n for n in reload.remaining_steps if n != name]
        return errors

    def _describe_errors(
        self, errors: dict[str, Exception] | None = None, ignored_step: str = ""
    ) -> str | None:
        for name, error in (self._errors_by_step if errors is None else errors).items():
            if name != ignored_step:
                description = self._steps.by_name[name].description
                return f"Cannot {description}: {_describe_error(error)} The box keeps retrying."
        return None


def _add_login_step(reload: PendingReload, login_json: str | None) -> PendingReload:
    if login_json:
        reload.login_json = login_json
        reload.remaining_steps.append(reload_steps.LOGIN)
    return reload


def _describe_error(error: Exception) -> str:
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return f"{error.strerror}. Free some space."
    return f"{error}."
