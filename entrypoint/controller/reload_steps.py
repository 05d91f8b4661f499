"""The side effects of a reload. Each is idempotent, and one that fails leaves its part closed."""

from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from clide.runtime import paths
from clide.settings.service_configs import build_chat_config
from entrypoint.common import traffic
from entrypoint.provision import chat, grants, login
from entrypoint.provision.state import BootState, PendingReload
from firewall.gateway import master_cli
from firewall.gateway.master_cli import GatewayError, GatewayUnavailableError
from firewall.gateway.old_workers import OldWorkerLimit, retire_old_workers
from firewall.netfilter.enforcer import PolicyEnforcer

if TYPE_CHECKING:
    from entrypoint.provision.plan import Plan

LOGIN, GRANTS, KERNEL, RESOLVER, GATEWAY = "login", "grants", "kernel", "resolver", "gateway"
CHAT, AGENT, CHECKPOINTS, STATUS = "chat", "agent", "checkpoints", "status"
ENFORCING_STEPS = frozenset({LOGIN, KERNEL, RESOLVER, GATEWAY, CHAT})
# Every change of values or grants needs these.
PLAN_STEPS = (KERNEL, RESOLVER, CHAT, AGENT, CHECKPOINTS, STATUS)


class Step(NamedTuple):
    # Completes "Cannot ...".
    description: str
    run: Callable[[PendingReload, "Plan"], None]
    # Such a step reports what is enforced, so it waits for ENFORCING_STEPS.
    is_report: bool = False


class ReloadSteps:
    def __init__(self, enforcer: PolicyEnforcer, boot: BootState) -> None:
        self._boot = boot
        self._old_worker_limit = OldWorkerLimit()
        self._gateway_timeout_count = 0
        # In the order of execution. The kernel needs no other service to close an address.
        self.by_name = {
            LOGIN: Step("change the login", _write_login),
            KERNEL: Step(
                "load the iptables rules", lambda _, plan: enforcer.enforce_policy(plan.policy)
            ),
            RESOLVER: Step("update the resolver's policy", _update_resolver),
            GATEWAY: Step("reload the gateway", self._reload_gateway),
            CHAT: Step(
                "update the chat settings",
                lambda _, plan: chat.write_config(build_chat_config(plan.settings)),
            ),
            GRANTS: Step(
                "save the grants, so a restart would undo this change",
                lambda pending, _: grants.write_grants(pending.target.grants),
            ),
            AGENT: Step("update the agent's files", lambda _, plan: plan.write_agent_files(boot)),
            CHECKPOINTS: Step(
                "update the checkpoint settings", lambda _, plan: plan.write_sidecar_config(boot)
            ),
            STATUS: Step(
                "update the status", lambda _, plan: plan.write_status(boot), is_report=True
            ),
        }

    def _reload_gateway(self, pending: PendingReload, plan: "Plan") -> None:
        from entrypoint.provision import firewall_setup  # It imports pydantic.

        try:
            plan.write_gateway_config(self._boot)
        except Exception:
            if pending.is_narrowing:
                firewall_setup.remove_gateway_config()
                self._kill_gateway(pending)
            raise
        try:
            traffic.sample_traffic()  # An idle worker exits at once, and its counts with it.
            master_cli.reload_gateway()
            if pending.is_narrowing:
                retire_old_workers(plan.policy, pending.rekeyed_hosts)
        except GatewayError as error:
            # HAProxy also disconnects while it restarts, so the first timeout is only retried.
            self._gateway_timeout_count += 1
            is_first_timeout = (
                isinstance(error, GatewayUnavailableError) and self._gateway_timeout_count == 1
            )
            if pending.is_narrowing and not is_first_timeout:
                self._kill_gateway(pending)
            raise
        self._gateway_timeout_count, pending.is_narrowing, pending.rekeyed_hosts = 0, False, []
        with suppress(GatewayError):  # The next reload tries again.
            self._old_worker_limit.kill_excess_workers()

    @staticmethod
    def _kill_gateway(pending: PendingReload) -> None:
        master_cli.kill_gateway()
        # Or each retry would kill the gateway that is starting.
        pending.is_narrowing, pending.rekeyed_hosts = False, []


def _write_login(pending: PendingReload, _: "Plan") -> None:
    if pending.login_json:
        login.write_login(pending.login_json)


def _update_resolver(pending: PendingReload, plan: "Plan") -> None:
    try:
        plan.write_policy()
    except OSError:
        if pending.is_narrowing:
            paths.POLICY.unlink(missing_ok=True)  # With no policy it resolves nothing.
        raise
